"""Renames columns whose names stand alone: in YAML, CSV headers and a seed's `column_types`."""

import re
from collections.abc import Iterator, Sequence

from ruamel.yaml.nodes import MappingNode, Node

from tidegate.code.dbt.lookup import TableLookup
from tidegate.code.dbt.manifest import DbtNode
from tidegate.code.dbt.yaml_nodes import as_scalar, child, pairs, span_of, text_of
from tidegate.code.edits import Splice, line_end
from tidegate.code.problems import Problem
from tidegate.code.words import Words, cased_like
from tidegate.core.changes import Change, Loss, Rename
from tidegate.core.findings import FindingKind
from tidegate.patching.patcher import FileResult

METHOD = "Edited where the file describes, tests or mocks the changed table; no query proves it."
_CELL = re.compile(r"""[^,"'\s](?:[^,"'\r\n]*[^,"'\s])?""")


def renamed(name: str, changes: Sequence[Change]) -> str | None:
    """A column's new name, cased as `name` is; None if it keeps its name."""
    for change in changes:
        if isinstance(change, Rename) and change.column.lower() == name.lower():
            new_name = cased_like(change.new_name, name, change.column)
            return None if new_name == name else new_name
    return None


def fate_of(name: str, changes: Sequence[Change]) -> str:
    """Say how a column loses its values, as in "was dropped"; empty if it keeps them."""
    losses = (each for each in changes if isinstance(each, Loss))
    return next((each.fate for each in losses if each.column.lower() == name.lower()), "")


def patch_header(header: str, start: int, changes: Sequence[Change]) -> FileResult:
    """Patch a CSV header that stands at `start`. In a YAML string, an escape may end it."""
    splices, problems = [], []
    for cell in _CELL.finditer(header.partition("\\n")[0]):
        if new_name := renamed(cell[0], changes):
            splices.append(Splice(*cell.span(), new_name).shifted(start))
        if fate := fate_of(cell[0], changes):
            reason = f"{cell[0]} {fate}, and this fixture still has it."
            problems.append(Problem.breaks(FindingKind.COLUMN, start + cell.start(), reason))
    return FileResult(tuple(splices), tuple(problems), "checked", METHOD)


def inherited_types(
    section: Node | None, lookup: TableLookup, changes: Sequence[Change], text: str
) -> FileResult:
    """Give a seed's new name the type that its old one inherits, which other seeds may need."""
    seeds = [each for each in lookup.manifest.nodes.values() if each.kind == "seed"]
    changed = [each for each in seeds if (each.name,) in lookup.keys]
    splices, problems = [], []
    for types in (each for seed in changed for each in _levels_above(seed, section)):
        for key, value in pairs(types):
            new_name = renamed(text_of(key), changes)
            if not new_name or text_of(types, new_name) == text_of(value):
                continue
            headers = (re.split("[\r\n]", s.text, maxsplit=1)[0] for s in seeds if s not in changed)
            if child(types, new_name) or any(map(Words([new_name]).occur_in, headers)):
                reason = "The seed inherits this type. Set it for the new name, on that seed alone."
                problems.append(Problem.breaks(FindingKind.COLUMN, span_of(key)[0], reason))
                continue
            separator = ", " if types.flow_style else line_end(text) + " " * key.start_mark.column
            entry = f"{as_scalar(new_name)}: {text[slice(*span_of(value))]}{separator}"
            splices.append(Splice(span_of(key)[0], span_of(key)[0], entry))
    return FileResult(tuple(splices), tuple(problems), "checked", METHOD)


def _levels_above(seed: DbtNode, level: Node | None) -> Iterator[MappingNode]:
    for step in seed.config_path:
        types = child(level, "+column_types") or child(level, "column_types")
        if isinstance(types, MappingNode):
            yield types
        level = child(level, step)
