"""The kinds of schema change, and how they are written on the command line."""

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from tidegate.core.errors import BadInput
from tidegate.core.table_name import TableName
from tidegate.core.value import Value

Phase = Literal["pin", "expand", "migrate", "contract", "direct"]
"""`pin` writes out `select *` where the table is only read. `direct` is a whole change in one."""


# Table name (dotted, as qualified as is known) to column name to type, in column order.
Schemas = dict[str, dict[str, str]]


MAX_NAME_LENGTH = 255
_PART_OF_A_TABLE = re.compile(r"\w[\w$ -]*")


class Rename(Value):
    """A column gets another name."""

    kind: Literal["rename"] = "rename"
    column: str
    new_name: str
    inferred_because: str | None = None
    comparison: Literal["passed", "inconclusive"] | None = None
    """How an inferred rename's values from before and after compared, if they could be."""

    @model_serializer(mode="wrap")
    def _stored(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return _without_empty(write(self), "comparison")

    @property
    def only_changes_case(self) -> bool:
        """Whether the two names are one wherever case is ignored."""
        return self.column.lower() == self.new_name.lower()

    def __str__(self) -> str:
        return f"{self.column} renamed to {self.new_name}"

    @property
    def argument(self) -> str:
        """The value of its command-line flag."""
        return f"{self.column}:{self.new_name}"


class Drop(Value):
    """A column is removed."""

    fate: ClassVar[str] = "was dropped"
    kind: Literal["drop"] = "drop"
    column: str

    def __str__(self) -> str:
        return f"{self.column} dropped"

    @property
    def argument(self) -> str:
        return self.column


class PlannedDrop(Drop):
    """A column is still there, and is to be removed once nothing uses it. It is never stored."""

    fate: ClassVar[str] = "is to go"

    def __str__(self) -> str:
        return f"{self.column} {self.fate}"


class Retype(Value):
    """A column gets another type. If it is also renamed, `column` is its old name."""

    kind: Literal["retype"] = "retype"
    column: str
    new_type: str
    old_type: str | None = None

    def __str__(self) -> str:
        before = f" from {self.old_type}" if self.old_type else ""
        return f"{self.column} changed type{before} to {self.new_type}"

    @property
    def argument(self) -> str:
        return f"{self.column}:{self.new_type}"


class Redefine(Value):
    """A column keeps its name and type, and changes its meaning. Only a proposal can say so."""

    fate: ClassVar[str] = "was redefined"
    kind: Literal["redefine"] = "redefine"
    column: str
    meaning: str = ""
    """Tells one redefinition of a column from the next, since no schema version does."""

    def __str__(self) -> str:
        return f"{self.column} redefined" + (f" as {self.meaning}" if self.meaning else "")

    @property
    def argument(self) -> str:
        return f"{self.column}:{self.meaning}" if self.meaning else self.column


class Supersede(Value):
    """Both columns exist, but new rows fill only the new one. This is how a loader renames."""

    kind: Literal["supersede"] = "supersede"
    column: str
    new_name: str
    inferred_because: str | None = None
    """The numbers that showed it, unless a person stated it."""
    is_dropped: bool = False
    """The old column has since been removed, so that only the new one is left to read."""

    def __str__(self) -> str:
        later = ", and then dropped" if self.is_dropped else ""
        return f"{self.column} superseded by {self.new_name}{later}"

    @property
    def argument(self) -> str:
        return f"{self.column}:{self.new_name}"


class Add(Value):
    """A table gets another column. A migration makes this change; nobody proposes it."""

    column: str
    type: str = ""


class Move(Value):
    """A table gets another name, schema or database. It is no `Change`: it has no column."""

    kind: Literal["move"] = "move"
    new_table: str

    def destination(self, table: str) -> TableName:
        """The table's whole new name. A short one keeps the old schema and database.

        >>> str(Move(new_table="sales").destination("shop.raw.orders"))
        'shop.raw.sales'
        """
        new = TableName.parse(self.new_table)
        return TableName((*TableName.parse(table)[: -len(new)], *new))

    def __str__(self) -> str:
        return f"moved to {self.new_table}"

    @property
    def argument(self) -> str:
        return self.new_table


Change = Annotated[Rename | Drop | Retype | Redefine | Supersede, Field(discriminator="kind")]
"""A change to one column. Requests and runs hold a `Move` beside these, in a field of its own."""
Loss = Drop | Redefine
"""A change after which a column's old values are gone, so that no edit can make up for it."""


class Ambiguity(Value):
    """A column that is gone, and the new columns that could each be it under another name."""

    column: str
    candidates: tuple[str, ...]
    objection: str = ""
    """What the values showed, where they contradicted an inferred rename."""

    @model_serializer(mode="wrap")
    def _stored(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return _without_empty(write(self), "objection")

    @property
    def choices(self) -> tuple[str, ...]:
        """The command-line flags for each way to settle it."""
        renames = [Rename(column=self.column, new_name=name) for name in self.candidates]
        return (*(as_flags([rename]) for rename in renames), as_flags([Drop(column=self.column)]))


def guesses_among(changes: Iterable[Change]) -> list[Rename]:
    """Return the renames that were inferred, and not stated by a person."""
    return [each for each in changes if isinstance(each, Rename) and each.inferred_because]


def as_flags(changes: Iterable[Change | Move]) -> str:
    """Write the changes as one would type them in a shell."""
    return " ".join(f"--{change.kind} {shlex.quote(change.argument)}" for change in changes)


def parse_changes(
    renames: Sequence[str] = (),
    drops: Sequence[str] = (),
    retypes: Sequence[str] = (),
    redefinitions: Sequence[str] = (),
    supersessions: Sequence[str] = (),
) -> tuple[Change, ...]:
    """Read the values of --rename, --drop, --retype, --redefine and --supersede."""
    changes: list[Change] = []
    for text in renames:
        column, new_name = _pair(text, "--rename", "OLD:NEW")
        changes.append(Rename(column=column, new_name=new_name))
    changes += [Drop(column=_name(text, "--drop")) for text in drops]
    for text in retypes:
        column, new_type = _pair(text, "--retype", "COLUMN:TYPE")
        changes.append(Retype(column=column, new_type=new_type))
    for text in redefinitions:
        column, _, meaning = text.partition(":")
        meaning = meaning.strip() and _name(meaning, "--redefine")
        changes.append(Redefine(column=_name(column, "--redefine"), meaning=meaning))
    for text in supersessions:
        column, new_name = _pair(text, "--supersede", "OLD:NEW")
        own = [e for e in changes if e.kind == "drop" and e.column.casefold() == column.casefold()]
        is_dropped, changes = bool(own), [each for each in changes if each not in own]
        changes.append(Supersede(column=column, new_name=new_name, is_dropped=is_dropped))
    distinct = tuple(dict.fromkeys(changes))
    _refuse_contradictions(distinct)
    return distinct


def refuse_supersession(texts: Sequence[str]) -> None:
    """Refuse --supersede where a change is made, and not repaired."""
    if texts:
        raise BadInput(
            "--supersede says what a loader has done, and is no change to make.",
            "Repair it with `tidegate patch` or `tidegate drift`, or use --rename here.",
        )


def parse_move(texts: Sequence[str] = ()) -> Move | None:
    """Read the values of --move, of which there may be one."""
    names = list(dict.fromkeys(_name(text, "--move") for text in texts))
    if len(names) > 1:
        raise BadInput("--move was given two names, and a table has one.", "Keep one of them.")
    for name in names:
        parts = TableName.parse(name)
        if len(parts) > 3 or not all(map(_PART_OF_A_TABLE.fullmatch, parts)):
            raise BadInput(
                f"--move cannot read {name[:80]!r}.",
                "Write it as TABLE, SCHEMA.TABLE or DATABASE.SCHEMA.TABLE.",
            )
        return Move(new_table=str(parts))
    return None


def _without_empty(fields: dict[str, Any], name: str) -> dict[str, Any]:
    """Audit chains hash changes, so one that lacks a newer field must keep its bytes."""
    return {key: value for key, value in fields.items() if value or key != name}


def _pair(text: str, flag: str, shape: str) -> tuple[str, str]:
    left, _, right = text.partition(":")
    if not left.strip() or not right.strip() or (shape == "OLD:NEW" and ":" in right):
        raise BadInput(f"{flag} cannot read {text[:80]!r}.", f"Write it as {flag} {shape}.")
    return _name(left, flag), _name(right, flag)


def _name(text: str, flag: str) -> str:
    name = text.strip()
    if not name or len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise BadInput(
            f"{flag} cannot use {name[:80]!r}.",
            f"Give a name of 1 to {MAX_NAME_LENGTH} printable characters.",
        )
    return name


def _refuse_contradictions(changes: Sequence[Change]) -> None:
    seen: dict[tuple[str, str], list[Change]] = {}
    for change in changes:
        if isinstance(change, Rename) and change.column == change.new_name:
            raise BadInput(f"{as_flags([change])} changes nothing.", "Give the column's new name.")
        if isinstance(change, Supersede) and change.column.casefold() == change.new_name.casefold():
            raise BadInput(f"{as_flags([change])} names one column twice.", "Give the new column.")
        names = [("old", change.column.casefold())]
        if isinstance(change, Rename | Supersede):
            names.append(("new", change.new_name.casefold()))
        if isinstance(change, Supersede):  # its successor stands beside it, and stays as it is
            names.append(("old", change.new_name.casefold()))
        for earlier in (each for name in names for each in seen.get(name, ())):
            if _contradict(earlier, change):
                raise BadInput(
                    f"{as_flags([earlier])} and {as_flags([change])} contradict each other.",
                    "Keep one of them.",
                )
        for name in names:
            seen.setdefault(name, []).append(change)


def _contradict(one: Change, other: Change) -> bool:
    if one.column.casefold() == other.column.casefold():
        return {one.kind, other.kind} != {"rename", "retype"}
    if any(
        isinstance(a, Supersede) and a.new_name.casefold() == b.column.casefold()
        for a, b in ((one, other), (other, one))
    ):
        return True
    return (
        isinstance(one, Rename | Supersede)
        and isinstance(other, Rename | Supersede)
        and one.new_name.casefold() == other.new_name.casefold()
    )
