"""Keeps the type that a seed's renamed column inherits from its folder's `column_types`."""

import re
from collections.abc import Iterator, Sequence

from ruamel.yaml.nodes import MappingNode, Node

from tidegate.code.dbt.resolver import Buildable, Resolver
from tidegate.code.dbt.yaml_nodes import as_scalar, child, pairs, span_of, text_of
from tidegate.code.edits import Splice
from tidegate.code.words import Words
from tidegate.core.changes import Change
from tidegate.patching.dbt.column_names import METHOD, renamed
from tidegate.patching.patcher import FileResult
from tidegate.patching.sql import Problem


def inherited_types(
    section: Node | None, resolver: Resolver, changes: Sequence[Change], text: str
) -> FileResult:
    """Other seeds may still need the old entry, so the new name gets one beside it."""
    seeds = [each for each in resolver.buildables.values() if each.kind == "seed"]
    changed = [each for each in seeds if (each.name,) in resolver.changed]
    splices, problems = [], []
    for types in (each for seed in changed for each in _levels_above(seed, section)):
        for key, value in pairs(types):
            new_name = renamed(text_of(key), changes)
            if not new_name or text_of(types, new_name) == text_of(value):
                continue
            headers = (_header(each) for each in seeds if each not in changed)
            if child(types, new_name) or any(map(Words([new_name]).occur_in, headers)):
                reason = "The seed inherits this type. Set it for the new name, on that seed alone."
                problems.append(Problem(span_of(key)[0], reason))
                continue
            line_end = "\r\n" if "\r\n" in text else "\n"
            separator = ", " if types.flow_style else line_end + " " * key.start_mark.column
            entry = f"{as_scalar(new_name)}: {text[slice(*span_of(value))]}{separator}"
            splices.append(Splice(span_of(key)[0], span_of(key)[0], entry))
    return FileResult(tuple(splices), tuple(problems), "checked", METHOD)


def _levels_above(seed: Buildable, level: Node | None) -> Iterator[MappingNode]:
    folders = seed.location.relative_to(seed.package.folder).parts[1:-1]
    for step in (seed.package.name, *folders, ""):
        types = child(level, "+column_types") or child(level, "column_types")
        if isinstance(types, MappingNode):
            yield types
        level = child(level, step)


def _header(seed: Buildable) -> str:
    return re.split("[\r\n]", seed.package.text(seed.location), maxsplit=1)[0]
