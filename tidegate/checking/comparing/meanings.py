"""Finds where unedited SQL takes another column than it did, since its tables' columns moved."""

from collections.abc import Iterable, Iterator

from sqlglot import exp

from tidegate.checking.comparing.outcomes import DefinitionOutcome
from tidegate.checking.queries.evaluation import Evaluation, ResolvedQuery
from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import Reference
from tidegate.code.sql.relations import Column, Combined, Derivation
from tidegate.core.findings import FindingKind


def depends_on_unlisted(
    was: Evaluation, now: Evaluation, inputs: Iterable[DefinitionOutcome]
) -> bool:
    """Whether the columns of a reader's other parents bear on its verdict.

    They do if a star takes them, or if a bare name may mean one of them or a changed column.
    """
    names = {name for each in inputs for name in _changed_names(each)}
    for resolved in (*was.queries, *now.queries):
        derivations = resolved.analysis.derivations
        unions = (each for each in derivations if isinstance(each.node, exp.SetOperation))
        if resolved.shape.rests or any(map(_stacks_unlisted, unions)):
            return True
        if any(_may_be_unlisted(each, names) for each in resolved.analysis.references):
            return True
    return False


def shifted_meanings(was: Evaluation, now: Evaluation) -> dict[Problem, str]:
    """Where two evaluations of the same SQL take different columns, with each column's name."""
    found: dict[Problem, str] = {}
    for old, new in zip(was.queries, now.queries, strict=False):
        found |= _captured_names(old, new)
        found |= _shifted_stacks(old, new)
    return found


def _changed_names(outcome: DefinitionOutcome) -> set[str]:
    before, after = outcome.before, outcome.after
    columns = after.columns if after else ()
    return {e.key for e in columns if e.change or not (before and before.named(e.name))}


def _stacks_unlisted(union: Derivation) -> bool:
    return any(column.is_unknown for side in union.inputs for column in side.columns)


def _may_be_unlisted(reference: Reference, names: set[str]) -> bool:
    if not reference.scope or reference.identifier.name.lower() not in names:
        return False
    return any(each.is_unknown for scope in reference.scope.outwards() for each in scope.columns)


def _captured_names(old: ResolvedQuery, new: ResolvedQuery) -> Iterator[tuple[Problem, str]]:
    """The bare names that now mean a column of another table, or an alias no longer."""
    before = {each.identifier.meta_get("start"): each for each in old.analysis.references}
    for reference in new.analysis.references:
        former = before.get(reference.identifier.meta_get("start"))
        if not (former and reference.scope) or reference.match.stale or _has_moved(reference):
            continue
        was, now = _meanings(old, former), _meanings(new, reference)
        if was and now and not was & now:
            name = reference.identifier.name
            reason = (
                f"{name} no longer means the same column here, or is ambiguous. "
                "Qualify it with its table, or give the alias another name."
            )
            place = new.place_of(reference.identifier)
            yield Problem.breaks(FindingKind.CLASH, place, reason), name.lower()


def _has_moved(reference: Reference) -> bool:
    """Whether one table in sight has lost the column, and another has it instead."""
    name = reference.identifier.name.lower()
    columns = reference.scope.columns if reference.scope else ()
    is_lost = any(each.gone and each.name == name for each in columns)
    return is_lost and any(each.source for each in reference.match.columns)


def _meanings(resolved: ResolvedQuery, reference: Reference) -> set[object]:
    """The sources that a name may come from, and its terms. One in common means the same."""
    columns = resolved.terms.candidates(reference)
    sources = {each.source and each.source.prefix for each in columns}
    return {*sources, *(resolved.terms.column(each).term for each in columns)}


def _shifted_stacks(old: ResolvedQuery, new: ResolvedQuery) -> Iterator[tuple[Problem, str]]:
    """The unions in which a column now stands above another one than it did."""
    for was, now in zip(old.analysis.derivations, new.analysis.derivations, strict=False):
        before = _stacked(was)
        for name, right in _stacked(now).items():
            former = before.get(name)
            if not former or right.name in (former.name, name):
                continue
            if any(each.name == former.name and not each.gone for each in now.inputs[1].columns):
                reason = (
                    f"This {now.node.key.upper()} now puts {right.spelling or 'another column'} "
                    f"under {name}. List the columns of both sides in the same order."
                )
                place = new.place_of(now.node.expression)
                yield Problem.breaks(FindingKind.STAR, place, reason), name
                break


def _stacked(derivation: Derivation) -> dict[str, Column]:
    """The columns of a union's lower side, by the name or number of the column above each."""
    found = {}
    columns = derivation.columns if isinstance(derivation.node, exp.SetOperation) else ()
    for number, column in enumerate(columns, 1):
        if isinstance(column.origin, Combined) and (lower := column.origin.columns[1]):
            found[column.name if column.spelling else f"column {number}"] = lower
    return found
