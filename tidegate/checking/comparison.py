"""Follows the edited definitions downstream, and judges what reads them or inserts into them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sqlglot import exp

from tidegate.checking.definitions import Definition, Definitions, Key
from tidegate.checking.evaluation import Evaluation, evaluate
from tidegate.checking.results import Verdict
from tidegate.checking.shapes import Difference, Shape, compare, digest
from tidegate.code.dbt.manifest import computes_a_table
from tidegate.code.ddl.schema import Parser
from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import start_of
from tidegate.code.sql.sources import target_of
from tidegate.code.words import Words
from tidegate.core.findings import Certainty, FindingKind
from tidegate.core.table_name import TableName

_INSERTS = re.compile(r"\binsert\b", re.I)
# These fill the columns that an INSERT leaves out at the end with their defaults.
_PADDING = ("postgres", "redshift")


@dataclass
class DefinitionOutcome:
    """What the branch does to one definition, and the verdict on it as a consumer."""

    definition: Definition
    before: Shape | None = None
    after: Shape | None = None
    difference: Difference | None = None
    edited: bool = False
    doubt: str = ""
    former_name: str = ""
    """Set if `ref` still finds it, and the warehouse no longer has it where it was."""
    fate: str = ""
    verdict: Verdict | None = None
    """None for a definition that reads no change."""
    notes: list[Problem] = field(default_factory=list)
    reads: list["DefinitionOutcome"] = field(default_factory=list)
    causes: tuple[str, ...] = ()
    """The tables whose own edits lead to this outcome, however far upstream they are."""
    at_risk: bool = False
    """Of an unknown one: the branch removes, renames or retypes something that it may use."""

    @property
    def removed(self) -> bool:
        return self.before is not None and self.after is None

    @property
    def is_change(self) -> bool:
        """Whether the branch does more to it than add columns."""
        return self.removed or bool(self.difference)


class Comparison:
    """Compares the definitions of a base and a branch, evaluating only those that may differ.

    `reaching` adds to some names those of the macros and vars that use them. `settings` are the
    names of the macros and vars that the branch edits.
    """

    def __init__(
        self,
        base: Definitions,
        branch: Definitions,
        reaching: Callable[[set[str]], set[str]],
        settings: set[str],
    ) -> None:
        self._base, self._branch, self._reaching = base, branch, reaching
        self._naming: dict[str, set[Key]] = defaultdict(set)
        self._computing: set[Key] = set()
        for key, each in branch.definitions.items():
            for word in set(re.findall(r"\w+", each.words.lower())):
                self._naming[word].add(key)
            if computes_a_table(each.words):
                self._computing.add(key)
        olds, news = base.definitions, branch.definitions
        self._touched = self._that_name(settings) | {
            key
            for key in olds.keys() | news.keys()
            if key not in olds or key not in news or olds[key].identity != news[key].identity
        }
        self._outcomes: dict[Key, DefinitionOutcome] = {}

    def outcomes(self) -> list[DefinitionOutcome]:
        """The outcome of each edited definition, of all downstream of it, and of their inputs."""
        wave, seen = set(self._touched), set(self._touched)
        while wave:
            names: set[str] = set()
            for key in sorted(wave):
                outcome = self._judge_with_inputs(key)
                if outcome.before != outcome.after:
                    names |= {key[-1], re.sub(r"_v\d+$", "", key[-1])}
                    names.add(TableName.parse(outcome.definition.table()).table)
            wave = (self._that_name(names) | self._computing) - seen if names else set()
            seen |= wave
        return [self._outcomes[key] for key in sorted(self._outcomes)]

    def _that_name(self, names: set[str]) -> set[Key]:
        sources = (each for each in self._branch.definitions.values() if each.kind == "source")
        names |= {each.key[-1] for each in sources if TableName.parse(each.table()).table in names}
        words = re.findall(r"\w+", " ".join(self._reaching(names) if names else ()).lower())
        return {key for word in words for key in self._naming.get(word, ())}

    def _resolve(self, name: Key) -> Key | None:
        return self._branch.resolve(name) or self._base.resolve(name)

    def _judge_with_inputs(self, wanted: Key) -> DefinitionOutcome:
        """Judge a definition after its inputs. It loops, since a chain may outgrow the stack."""
        pending, opened = [wanted], set()
        while pending:
            key = pending[-1]
            if key in self._outcomes:
                pending.pop()
            elif key in opened:
                self._outcomes[key] = self._judge(key)
            else:
                opened.add(key)
                sides = [self._branch, self._base] if key in self._touched else [self._branch]
                bodies = [s.definitions[key].body for s in sides if key in s.definitions]
                inputs = (self._resolve(name) for body in bodies for name in body.reads)
                pending += [each for each in inputs if each and each not in opened]
        return self._outcomes[wanted]

    def _input(self, name: Key) -> DefinitionOutcome | None:
        return self._outcomes.get(self._resolve(name) or ())

    def _shape(self, is_base: bool, name: Key) -> Shape:
        found = self._input(name)
        shape = found and (found.before if is_base else found.after or found.before)
        return shape or Shape.unlisted(digest(name))

    def _judge(self, key: Key) -> DefinitionOutcome:
        old, new = self._base.definitions.get(key), self._branch.definitions.get(key)
        outcome = DefinitionOutcome(new or self._base.definitions[key])
        new = None if new is None or new.body.disabled else new
        inputs = {
            name: each for name in (new.body.reads if new else ()) if (each := self._input(name))
        }
        differing = {name: each for name, each in inputs.items() if each.before != each.after}
        if new and key not in self._touched and not differing:
            shape = evaluate(new.body, partial(self._shape, False), trusts_casts=False).shape
            outcome.before = outcome.after = shape
            return outcome
        was = None
        if old and not old.body.disabled:
            was = evaluate(old.body, partial(self._shape, True), trusts_casts=False)
            outcome.before = was.shape
        outcome.edited = key in self._touched and not (
            old and new and not new.body.declared and old.body.code == new.body.code
        )
        own = (outcome.definition.table(),) if key in self._touched else ()
        if new is None:
            outcome.causes = own
            return outcome
        may_move = key in self._touched and new.kind in ("model", "seed")
        if old and was and may_move and (fate := _fate(old, new)):
            outcome.former_name, outcome.fate = old.table(), fate
        now = evaluate(new.body, partial(self._shape, False), trusts_casts=outcome.edited)
        outcome.after = now.shape
        if was:
            declared = bool(new.body.declared and old and old.body.declared)
            doubts = [each.doubt for each in differing.values() if each.doubt]
            doubts += [each.reason for each in (was.doubt, now.doubt) if each]
            is_approximate = bool(doubts) and not now.uses
            outcome.difference = compare(
                new.table(), was.shape, now.shape, declared=declared, is_approximate=is_approximate
            )
            outcome.after = outcome.difference.shape
            if outcome.difference.unlisted:
                outcome.doubt = doubts[-1] if doubts else "A `*` stands for unknown columns."
        else:
            outcome.after = compare("", Shape(""), now.shape, declared=False).shape
        changed = {name: each for name, each in differing.items() if each.is_change}
        outcome.reads = list((changed or differing).values())
        outcome.verdict, outcome.notes = _verdict(outcome, was, now, changed, differing.keys())
        if outcome.verdict == "unaffected" and now.unconfirmed:
            outcome.verdict, outcome.notes = "unknown", now.unconfirmed
        outcome.causes = tuple(sorted({*own, *(c for e in outcome.reads for c in e.causes)}))
        outcome.at_risk = outcome.verdict == "unknown" and any(
            each.removed or any(c.gone or c.former or c.may_be_gone for c in each.after.columns)
            for each in outcome.reads
            if each.after
        )
        return outcome


def broken_inserts(
    outcome: DefinitionOutcome, texts: Mapping[Path, str], parse: Parser
) -> Iterator[tuple[Path, Problem]]:
    """The INSERTs in these texts that no longer fit the table of `outcome`."""
    key, before, after = outcome.definition.key, outcome.before, outcome.after
    if not (before and after):
        return
    name = Words([key[-1]])
    for location, text in texts.items():
        for statement in parse(text) if _INSERTS.search(text) and name.occur_in(text) else ():
            for insert in statement.tree.find_all(exp.Insert) if statement.tree else ():
                written = target_of(insert)
                if not (written and written.matches(key)):
                    continue
                pads = statement.rules.name in _PADDING
                if reason := _fault(insert, outcome.definition.table(), before, after, pads=pads):
                    yield (
                        location,
                        Problem.breaks(FindingKind.COLUMN, start_of(insert.this), reason),
                    )


def _fate(old: Definition, new: Definition) -> str:
    """What became of a table's place in the warehouse; empty if it is where it was."""
    if old.home() is None:
        return ""
    if new.home() is None:
        return "made ephemeral"
    if old.table() != new.table():
        return f"renamed to {new.table()}"
    return "moved to another schema" if old.home() != new.home() else ""


def _verdict(
    outcome: DefinitionOutcome,
    was: Evaluation | None,
    now: Evaluation,
    changed: dict[Key, DefinitionOutcome],
    differing: Set[Key],
) -> tuple[Verdict | None, list[Problem]]:

    def at_reads(names: Iterable[Key], reason: str, certainty: Certainty) -> list[Problem]:
        places = ((now.places.get(name, 0), changed[name].definition.table()) for name in names)
        return [
            Problem(at, reason.format(table), FindingKind.TABLE, certainty) for at, table in places
        ]

    removed = [name for name, each in changed.items() if each.removed]
    errors = now.missing + at_reads(removed, "This reads {}, which is removed.", Certainty.BREAKS)
    if differing and (was or changed):
        known = {note.reason for note in was.faults} if was else set()
        errors += [note for note in now.faults if note.reason not in known]
    if errors:
        return "breaks", errors + now.passed_on
    in_base = was and was.doubt
    doubt = now.doubt or (
        in_base and replace(in_base, offset=0, reason=f"In the base: {in_base.reason}")
    )
    is_table = outcome.definition.kind != "test"
    if doubt and (changed or (is_table and outcome.edited and outcome.difference)):
        return "unknown", [doubt]
    blind = [name for name in outcome.definition.body.opaque_reads if name in changed]
    if blind:
        return "unknown", at_reads(blind, "A hook or a macro's query uses {}.", Certainty.UNKNOWN)
    if not outcome.difference:
        return ("unaffected" if changed else None), []
    if now.passed_on or (now.uses and not outcome.edited):
        return "breaks", now.passed_on + now.uses
    if now.uses:
        tail = " The file is edited too, but not so that its output can be shown to stay the same."
        return "unknown", [Problem.unknown(e.kind, e.offset, e.reason + tail) for e in now.uses]
    doubts = [
        Problem.unknown(FindingKind.TABLE, now.places.get(name, 0), _why_unsure(each))
        for name, each in changed.items()
        if each.difference and (each.difference.rows or each.difference.unlisted)
    ]
    if doubts:
        return "unknown", doubts
    if outcome.edited or not differing:
        return ("unaffected" if changed else None), []
    place = min((now.places[name] for name in differing if name in now.places), default=0)
    effects = ", ".join(map(str, outcome.difference.changes)) or "its rows may differ"
    reason = f"Its output depends on which columns it is given here: {effects}."
    if any(change.kind != "redefine" for change in outcome.difference.changes):
        return "breaks", [Problem.breaks(FindingKind.STAR, place, reason)]
    return "unknown", [Problem.unknown(FindingKind.STAR, place, reason)]


def _why_unsure(read: DefinitionOutcome) -> str:
    table = read.definition.table()
    if read.doubt:
        return f"{table} changed in a way that cannot be followed. {read.doubt}"
    return f"{table} may have other rows: a filter, join or grouping changed, there or upstream."


def _fault(insert: exp.Insert, table: str, before: Shape, after: Shape, *, pads: bool) -> str:
    olds, news = ([each.key for each in shape.live] for shape in (before, after))
    if isinstance(insert.this, exp.Schema):
        filled = [each.name.lower() for each in insert.this.expressions]
    elif insert.args.get("by_name") or not set(olds) <= set(news):
        # The patchers judge the writers of a column that is renamed or dropped.
        return ""
    else:
        filled = news[: _width(insert.expression) or len(olds)]
        is_rewritten = len(filled) > len(olds) > 0
        is_short = len(filled) < len(news) and not pads
        if olds != news and not is_rewritten and (is_short or filled != olds[: len(filled)]):
            return f"This inserts by position, and the columns of {table} are added to or moved."
    required = {each.key for each in before.live if each.required} | set(filled)
    missing = [each.name for each in after.live if each.required and each.key not in required]
    return f"This leaves out {table}.{missing[0]}, which now needs a value." if missing else ""


def _width(rows: exp.Expr | None) -> int:
    """How many values a row has; 0 if the statement does not show it."""
    if isinstance(rows, exp.Values):
        return len(rows.expressions[0].expressions)
    return len(rows.selects) if isinstance(rows, exp.Query) and not rows.is_star else 0
