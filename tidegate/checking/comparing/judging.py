"""Decides the verdict on one definition as a consumer, and which edits lead to it."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tidegate.checking.comparing.meanings import shifted_meanings
from tidegate.checking.comparing.outcomes import DefinitionOutcome
from tidegate.checking.definitions.hooks import broken_hooks
from tidegate.checking.definitions.model import Body, Definition, Key
from tidegate.checking.queries.evaluation import Evaluation
from tidegate.checking.queries.uses import Uses
from tidegate.checking.results import Verdict
from tidegate.checking.syntax import jinja_mistake, sql_mistake
from tidegate.code.dbt.messages import in_plain_words
from tidegate.code.dbt.package import YAML_SUFFIXES
from tidegate.code.problems import Problem
from tidegate.code.sql.script import rough_tokens
from tidegate.code.words import Words
from tidegate.core.findings import Certainty, FindingKind

Inputs = Mapping[Key, DefinitionOutcome]
"""The tables that a definition reads and that differ, by the names that it uses."""
_NO_TEMPLATES = (".py", *YAML_SUFFIXES)
_TAKES_ALL = re.compile(
    r"(\b(select|distinct|all|struct|top \d+)|[,.]) \*|\bnatural\b|\bcolumns \(|\bget_columns_in_",
    re.I,
)


def judge_by_rows(outcome: DefinitionOutcome, inputs: Inputs) -> None:
    """Judge a definition that is not evaluated, since a table that it reads has other rows."""
    text = outcome.definition.text
    whole = {name: each for name, each in inputs.items() if each.changes_rows}
    outcome.notes = [_reads_other_rows(each, _place_in(text, name)) for name, each in whole.items()]
    if all(each.doubt for each in whole.values()):
        outcome.doubt = next(iter(whole.values())).doubt
    outcome.verdict = "unknown" if outcome.doubt else "changes"
    outcome.reads = [each for each in inputs.values() if each.is_change]
    outcome.causes = outcome.change_causes = _causes(e.change_causes for e in whole.values())


@dataclass
class Judge:
    """Judges an evaluated definition. `removed` gives those that it may have been on the base."""

    outcome: DefinitionOutcome
    old: Definition | None
    was: Evaluation | None
    now: Evaluation
    inputs: Inputs
    removed: Callable[[], Iterable[Evaluation]]

    def decide(self) -> None:
        """Set the outcome's verdict, notes and causes."""
        outcome = self.outcome
        outcome.reads = list((self._changed or self.inputs).values())
        self._trace_change()
        if errors := self._errors():
            self._set("breaks", errors, self._blamed_for(errors.values()))
        elif risks := self._risks():
            self._set("unknown", risks, self._blamed_for(risks.values()))
            outcome.at_risk = True
        elif doubts := self._doubts():
            self._set("unknown", doubts, self._upstream(self._changed.values()) or self._own)
        elif effects := self._effects():
            self._set("changes", effects, self._upstream(self._reaching))
        elif self._changed:
            self._set("unaffected", (), self._upstream(self._changed.values()))

    def _set(self, verdict: Verdict, notes: Iterable[Problem], causes: tuple[str, ...]) -> None:
        self.outcome.verdict, self.outcome.causes = verdict, causes
        self.outcome.notes = [replace(each, reason=in_plain_words(each.reason)) for each in notes]

    @cached_property
    def _changed(self) -> Inputs:
        return {name: each for name, each in self.inputs.items() if each.is_change}

    @cached_property
    def _in_hooks(self) -> Uses:
        outcome = self.outcome
        return broken_hooks(outcome.definition, outcome.after) if outcome.after else Uses()

    @property
    def _body(self) -> Body:
        return self.outcome.definition.body

    # What fails. Each problem comes with the name of the column or table that it is about.

    def _errors(self) -> dict[Problem, str]:
        found = self.now.uses.having(Certainty.BREAKS)
        for name, each in self._changed.items():
            if each.removed:
                table = each.definition.table()
                reason = f"This reads {table}, which is removed. Read another table, or keep it."
                found[Problem.breaks(FindingKind.TABLE, self._place(name), reason)] = name[-1]
        if mistake := self._new_mistake():
            return {mistake: "", **found}
        found |= self._new_faults() | self._in_hooks.having(Certainty.BREAKS)
        if self.was and self.old and not found and self._body.has_code_of(self.old.body):
            found = shifted_meanings(self.was, self.now) if self.outcome.difference else {}
        return found

    def _new_mistake(self) -> Problem | None:
        if self.old and self.old.text == self.outcome.definition.text and not self.outcome.edited:
            return None
        mistake = _mistake(self.outcome.definition)
        if mistake is None or (self.old and _mistake(self.old)):
            return None
        return mistake

    def _new_faults(self) -> dict[Problem, str]:
        """The faults that the base did not have, and could not have had unseen."""
        definition = self.outcome.definition
        is_table = definition.kind != "test" and definition.home() is not None
        ctes = self._former_ctes()
        faults = self.now.faults(only_sure=True, is_table=is_table, former_ctes=ctes)
        if not faults:
            return {}
        formers = [self.was] if self.was else self.removed()
        known = {
            identity
            for each in formers
            for identity in each.faults(only_sure=False, is_table=True, former_ctes=ctes)
        }
        unseen = self.old.body.opaque_code if self.old and self.old.body.doubt else ""
        return {
            problem: name
            for (kind, name), problem in faults.items()
            if (kind, name) not in known and not Words([name]).occur_in(unseen)
        }

    def _former_ctes(self) -> set[str] | None:
        """The base's CTEs; None outside dbt, where a bare name is the usual way to read a table."""
        if self.outcome.definition.node is None:
            return None
        return self.was.ctes if self.was else set()

    # What cannot be decided

    def _risks(self) -> dict[Problem, str]:
        """What we cannot decide, and is about something that is removed, renamed or retyped."""
        found = self.now.uses.having(Certainty.UNKNOWN) | self._in_hooks.having(Certainty.UNKNOWN)
        for name, each in self._changed.items():
            is_followed = not self.now.doubt and name not in self._body.opaque_reads
            used = [] if is_followed else self._may_use(each)
            if used:
                doubt = self.now.doubt or self._used_aside(name)
                table = each.definition.table()
                reason = f"{doubt.reason} It may use {table}.{used[0]}, so check that yourself."
                found[replace(doubt, reason=reason)] = used[0]
        return found

    def _may_use(self, table: DefinitionOutcome) -> list[str]:
        """The risky columns that the code which we do not follow spells, or else may take."""
        names = sorted(table.risky_names)
        code = " ".join(rough_tokens(self._body.opaque_code or self.outcome.definition.words))
        if spelled := [each[0].lower() for each in Words(names).find(code)]:
            return spelled
        doubt = self.now.doubt
        is_opaque = doubt is not None and doubt.kind is not FindingKind.UNREADABLE
        is_taken = is_opaque or _TAKES_ALL.search(code)
        # A word that a table's code lost is no reason, unless it is known to have been a column.
        listed = [e for e in names if table.after and any(c.key == e for c in table.after.columns)]
        return listed if is_taken else []

    def _doubts(self) -> list[Problem]:
        outcome, doubt = self.outcome, self.now.doubt
        is_table = outcome.definition.kind != "test"
        if doubt and (self._changed or (is_table and outcome.edited)):
            return [doubt]
        if aside := [name for name in self._body.opaque_reads if name in self._changed]:
            return list(map(self._used_aside, aside))
        if not outcome.difference:
            return []
        doubted = {name: each for name, each in self._changed.items() if each.doubt}
        reaching = [name for name, each in doubted.items() if each.changes_rows or outcome.doubt]
        return [_reads_other_rows(doubted[name], self._place(name)) for name in reaching]

    def _used_aside(self, name: Key) -> Problem:
        reason = f"A hook or a macro's query uses {self.inputs[name].definition.table()}."
        return Problem.unknown(FindingKind.TABLE, self._place(name), reason)

    # What changes

    def _effects(self) -> list[Problem]:
        """The places where another table's change reaches its output."""
        outcome = self.outcome
        if not outcome.difference:
            return []
        found = list(self.now.uses.having(Certainty.CHANGES))
        for name, each in self._changed.items():
            if each.changes_rows:
                found.append(_reads_other_rows(each, self._place(name)))
        if found or outcome.edited or not self.inputs:
            return found
        effects = ", ".join(map(str, outcome.difference.changes)) or "its rows may differ"
        reason = f"Its output depends on which columns its tables have: {effects}."
        return [Problem.changes(FindingKind.STAR, min(map(self._place, self.inputs)), reason)]

    # Causes

    @property
    def _own(self) -> tuple[str, ...]:
        return (self.outcome.definition.table(),)

    @cached_property
    def _reaching(self) -> list[DefinitionOutcome]:
        """The inputs whose change it takes."""
        uses = self.now.uses
        names = {*uses.missing.values(), *uses.altered.values(), *uses.passed_on.values()}
        found = [
            each
            for each in self._changed.values()
            if each.changes_rows or each.doubt or _marks_any(each, names)
        ]
        return found or ([] if self.outcome.edited else list(self.inputs.values()))

    def _trace_change(self) -> None:
        outcome = self.outcome
        own = self._own if outcome.edited or outcome.fate or not self.inputs else ()
        outcome.causes = outcome.change_causes = _causes([own, self._upstream(self._reaching)])
        if outcome.changes_layout:
            passed = [each for each in self.inputs.values() if each.changes_layout]
            if outcome.edited:
                passed = [e for e in passed if _marks_any(e, self.now.uses.passed_on.values())]
            outcome.layout_causes = _causes([own, *(each.layout_causes for each in passed)])

    def _blamed_for(self, names: Collection[str]) -> tuple[str, ...]:
        """The edits that removed, added or retyped the columns and tables with these names."""
        reshaped = {name: each for name, each in self.inputs.items() if each.changes_layout}
        blamed = [
            each
            for name, each in reshaped.items()
            if (each.removed and name[-1] in names) or _reshapes_any(each, names)
        ]
        if not (blamed or self.outcome.edited):
            blamed = list(reshaped.values())
        return _causes(each.layout_causes for each in blamed) or self._own

    def _upstream(self, inputs: Iterable[DefinitionOutcome]) -> tuple[str, ...]:
        return _causes(each.change_causes for each in inputs)

    def _place(self, name: Key) -> int:
        return self.now.place_of(name) or _place_in(self.outcome.definition.text, name)


def _mistake(definition: Definition) -> Problem | None:
    """A plain mistake in a definition's Jinja, or in at least half of its renderings.

    One in fewer may come from conditions that never hold together.
    """
    body = definition.body
    is_template = (
        definition.kind in ("model", "test") and definition.location.suffix not in _NO_TEMPLATES
    )
    if body.doubt and is_template and (mistake := jinja_mistake(definition.text)):
        return mistake
    if body.doubt and body.doubt.kind is not FindingKind.UNREADABLE:
        return None
    found = [(each, mistake) for each in body.scripts if (mistake := sql_mistake(each.statements))]
    if not found or 2 * len(found) < len(body.scripts):
        return None
    script, mistake = found[0]
    return mistake.at(script.locate(mistake.offset))


def _reads_other_rows(read: DefinitionOutcome, place: int) -> Problem:
    table = read.definition.table()
    if read.doubt:
        reason = f"{table} changed in a way that cannot be followed. {in_plain_words(read.doubt)}"
        return Problem.unknown(FindingKind.TABLE, place, reason)
    reason = f"This reads {table}, which may have other rows. Check that the new ones suit it."
    return Problem.changes(FindingKind.TABLE, place, reason)


def _place_in(text: str, name: Key) -> int:
    """Where a text first names a table, in quotes if it does so anywhere."""
    quoted = re.search(rf"""(?<=["']){re.escape(name[-1])}["']""", text, re.I)
    return quoted.start() if quoted else Words([name[-1]]).first(text) or 0


def _marks_any(table: DefinitionOutcome, names: Collection[str]) -> bool:
    return bool(table.after and any(e.change and e.key in names for e in table.after.columns))


def _reshapes_any(table: DefinitionOutcome, names: Collection[str]) -> bool:
    """Whether a table gains, loses or retypes a column with one of these names."""
    was, now = (
        {e.key for e in each.live} if each else set() for each in (table.before, table.after)
    )
    return bool(table.before) and not (table.risky_names | was ^ now).isdisjoint(names)


def _causes(groups: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(sorted({cause for group in groups for cause in group}))
