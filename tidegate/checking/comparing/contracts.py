"""Where a model no longer fits its YAML entry: its contract, and the columns that are tested."""

from collections.abc import Iterator
from pathlib import Path

from tidegate.checking.comparing.compared import Compared
from tidegate.checking.comparing.outcomes import DefinitionOutcome
from tidegate.checking.definitions.entries import Entry, entry_of
from tidegate.checking.definitions.model import Definition
from tidegate.checking.queries.shapes import Shape
from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.yaml_nodes import Node, child, span_of
from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import read_type, rules_to_try
from tidegate.code.sql.retypes import family_of
from tidegate.core.changes import Retype
from tidegate.core.findings import FindingKind

_Fault = tuple[tuple[str, str], Path, Problem]
"""What is wrong with which column, and where."""


def judge_entry(compared: Compared, outcome: DefinitionOutcome) -> Iterator[tuple[Path, Problem]]:
    """The parts of a model's entry that fail on the branch, and did not on the base.

    dbt passes over the mere description of a column that is not there, and so does this.
    """
    faults = list(_faults(compared.manifest, outcome.definition, outcome.after))
    old = compared.former(outcome) if faults else None
    known = {fault for fault, *_ in _faults(compared.old_manifest, old, outcome.before)}
    yield from ((location, problem) for fault, location, problem in faults if fault not in known)
    changes = outcome.difference.changes if outcome.difference else ()
    for retype in (each for each in changes if isinstance(each, Retype)):
        yield from _with_old_type(compared.manifest, outcome.definition, retype)


def is_tested(compared: Compared, outcome: DefinitionOutcome, column: str) -> bool:
    """Whether a test in a model's entry runs on one of its columns."""
    entry = _entry(compared.manifest, outcome.definition)
    return entry is not None and column.lower() in entry.tested_columns


def _entry(manifest: Manifest | None, model: Definition | None) -> Entry | None:
    return entry_of(manifest, model.node) if manifest and model and model.node else None


def _faults(
    manifest: Manifest | None, model: Definition | None, shape: Shape | None
) -> Iterator[_Fault]:
    entry = _entry(manifest, model)
    if not (entry and model and shape):
        return
    has_contract = model.build.storage.has_contract and _can_have_contract(model)
    for name, column in (entry.columns if has_contract else entry.tested_columns).items():
        # The name of a nested field begins with that of its column.
        head = name.partition(".")[0]
        if head.isidentifier() and not shape.find(head):
            user = "The contract lists" if has_contract else "A test runs on"
            reason = f"{user} {name}, but {_why_missing(model, shape, head)}."
            yield ("missing", name), entry.location, _at(child(column, "name") or column, reason)
    if has_contract:
        yield from _beside_contract(entry, model, shape)


def _beside_contract(entry: Entry, model: Definition, shape: Shape) -> Iterator[_Fault]:
    """The columns that a contract lacks, or lists with another kind of type."""
    columns, types = entry.columns, entry.types
    listed = {name.partition(".")[0] for name in columns}
    for each in shape.live:
        declared = types.get(each.key, "")
        if _are_of_other_kinds(declared, each.type):
            reason = (
                f"The contract lists {each.name} as {declared}, and the query gives {each.type}."
            )
            yield ("type", each.key), entry.location, _at(columns[each.key], reason)
        if each.key not in listed and each.name.isidentifier():
            reason = f"The contract of {model.table()} lacks its column {each.name}. Add it."
            yield ("unlisted", each.key), entry.location, _at(entry.version or entry.node, reason)


def _can_have_contract(model: Definition) -> bool:
    storage = model.build.storage
    return not storage.is_snapshot and storage.materialized != "ephemeral"


def _why_missing(model: Definition, shape: Shape, name: str) -> str:
    gone = (each.change for each in shape.columns if each.key == name and each.change)
    return next(gone, f"{model.table()} has no such column")


def _with_old_type(
    manifest: Manifest | None, model: Definition, retype: Retype
) -> Iterator[tuple[Path, Problem]]:
    entry, name = _entry(manifest, model), retype.column.lower()
    if not (manifest and entry and model.build.storage.has_contract and name in entry.columns):
        return
    rules, declared = rules_to_try(manifest.dialect)[0], entry.types[name]
    listed, old, new = (read_type(e, rules) for e in (declared, retype.old_type, retype.new_type))
    # A contract compares the kinds of types, and not their sizes.
    is_old = listed and old and new and listed.this == old.this != new.this
    if is_old and not _are_of_other_kinds(declared, retype.new_type):
        yield entry.location, _at(entry.columns[name], f"The contract has the old type: {retype}.")


def _are_of_other_kinds(one: str, other: str) -> bool:
    """Whether two types surely hold different kinds of values, such as numbers and text."""
    kinds = [family_of(each) for each in (one, other) if each]
    return len(kinds) == 2 and all(kinds) and kinds[0] != kinds[1]


def _at(node: Node, reason: str) -> Problem:
    return Problem.breaks(FindingKind.COLUMN, span_of(node)[0], reason)
