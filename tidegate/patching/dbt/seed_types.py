"""Keeps the types that dbt_project.yml gives the columns of a changed seed."""

import re
from collections.abc import Iterator, Sequence

from tidegate.code.dbt.lookup import TableLookup
from tidegate.code.dbt.manifest import DbtNode
from tidegate.code.dbt.yaml_nodes import (
    MappingNode,
    Node,
    as_scalar,
    child,
    pairs,
    span_of,
    text_of,
)
from tidegate.code.edits import Splice, line_end
from tidegate.code.problems import Problem
from tidegate.code.words import Words
from tidegate.core.changes import Change
from tidegate.core.findings import FindingKind
from tidegate.patching.dbt.yaml_edits import METHOD, renamed
from tidegate.patching.patcher import FileResult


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
