"""Checks a proposed change against the table's schema, before any run starts."""

from collections.abc import Sequence

from tidegate.catalog.model import Column, Dataset, SchemaVersion
from tidegate.catalog.schemas import Schema
from tidegate.catalog.types import dialects_of, parse_type
from tidegate.catalog.validation.probes import ColumnComparison, Probes
from tidegate.core.changes import Change, Drop, Rename, Retype, as_flags
from tidegate.core.errors import BadInput, did_you_mean
from tidegate.core.wording import clipped

_USUAL_TYPES = (
    "bigint",
    "boolean",
    "date",
    "decimal",
    "double",
    "integer",
    "text",
    "timestamp",
    "varchar",
)
_LONGEST_LIST = 240


def check_proposal(
    dataset: Dataset, columns: Sequence[Column], changes: Sequence[Change], probes: Probes
) -> tuple[tuple[Change, ...], Probes]:
    """Check a request, and return it in the catalog's spelling with each old type filled in."""
    if not columns:
        raise BadInput(
            f"DataHub has no schema for {dataset.table}.", "Ingest its columns, then try again."
        )
    table = _Table(dataset, columns)
    checked = tuple(dict.fromkeys(map(table.check, changes)))
    dropped = {change.column for change in checked if isinstance(change, Drop)}
    if dropped >= {column.name for column in table.schema.children(None)}:
        raise BadInput(
            f"That would drop every column of {dataset.table}.",
            "To take the whole table away, use `tidegate finops retire`.",
        )
    return checked, Probes(
        comparisons=tuple(dict.fromkeys(map(table.spell, probes.comparisons))),
        vocabularies=tuple(
            each.replace(column=table.column(each.column).name) for each in probes.vocabularies
        ),
    )


class _Table:
    def __init__(self, dataset: Dataset, columns: Sequence[Column]) -> None:
        self.dataset = dataset
        self.schema = Schema(SchemaVersion(version=0, columns=tuple(columns)))

    def column(self, name: str) -> Column:
        if column := self.schema.find(name):
            return column
        if twins := self._namesakes(name):
            remedy = f"Write {' or '.join(map(repr, twins))}, in that case exactly."
        else:
            names = list(self.schema.position)
            remedy = did_you_mean(
                name, names, f"Its columns are: {clipped(', '.join(names), _LONGEST_LIST)}."
            )
        raise BadInput(f"{self.dataset.table} has no column {name!r} in DataHub.", remedy)

    def check(self, change: Change) -> Change:
        column = self.column(change.column)
        if isinstance(change, Rename):
            self._check_name(change, column)
        if isinstance(change, Retype):
            self._check_type(change, column)
            return change.replace(column=column.name, old_type=column.type or None)
        return change.replace(column=column.name)

    def spell(self, comparison: ColumnComparison) -> ColumnComparison:
        """The candidate may be newer than the last ingestion."""
        candidate = self.schema.find(comparison.candidate)
        return ColumnComparison(
            column=self.column(comparison.column).name,
            candidate=candidate.name if candidate else comparison.candidate,
        )

    def _check_name(self, rename: Rename, column: Column) -> None:
        """A name that the same proposal frees is taken too: old and new are served side by side."""
        taken = self._namesakes(rename.new_name)
        if taken == [column.name]:
            raise BadInput(
                f"{as_flags([rename])} changes only the case.",
                "Give a name that differs in more than case.",
            )
        if taken:
            raise BadInput(
                f"{self.dataset.table} already has a column {taken[0]!r}.",
                "Choose another name, or first free that one in a change of its own.",
            )

    def _check_type(self, retype: Retype, column: Column) -> None:
        dialects = dialects_of(self.dataset.platform)
        for rules in dialects:
            if new := parse_type(retype.new_type, rules):
                if new == parse_type(column.type, rules):
                    raise BadInput(
                        f"{column.name!r} is already {column.type}.",
                        "Give the type that it changes to.",
                    )
                return
        where = f"in {self.dataset.platform}" if len(dialects) == 1 else "in SQL"
        raise BadInput(
            f"{retype.new_type!r} is not a type that tidegate knows {where}.",
            did_you_mean(
                retype.new_type, _USUAL_TYPES, "Give a built-in one, such as decimal(18,2)."
            ),
        )

    def _namesakes(self, name: str) -> list[str]:
        return [other for other in self.schema.position if other.casefold() == name.casefold()]
