"""Points dbt's sources at their tables' new places. The calls of `source` stay as they are."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tidegate.code.dbt.lookup import TableLookup
from tidegate.code.dbt.manifest import SourceTable
from tidegate.code.dbt.yaml_nodes import Node, child, compose, descendants, items, span_of
from tidegate.code.edits import Splice, apply_splices, line_end
from tidegate.code.files import SourceFile
from tidegate.patching.file_patches import NeedsPerson
from tidegate.patching.moving.relocation import Relocation
from tidegate.patching.moving.yaml_settings import lines_of, setting
from tidegate.patching.patcher import FileResult

_METHOD = "The source has the table's new place, and its other tables keep theirs."
_WHOLE = "All of the source's tables move together, so it has their new place."
_SHARED = "The source's YAML is computed, or shared through an anchor."
_SYNONYMS = {2: ("schema", "dataset"), 3: ("database", "project")}

_Place = tuple[tuple[int, str], ...]
"""The new database and schema, where they change, each after its place from the name's end."""


@dataclass(frozen=True)
class _Moving:
    """An entry of a source's tables, and the parts of its name that are to be set."""

    relocation: Relocation
    declared: SourceTable
    parts: dict[int, str]

    @property
    def span(self) -> tuple[int, int]:
        return span_of(self.declared.entry)

    @property
    def place(self) -> _Place:
        return tuple((at, self.parts[at]) for at in (3, 2) if at in self.parts)


def sources_of(relocation: Relocation) -> Iterator[tuple[SourceTable, TableLookup]]:
    """The source tables that are the moved table, or may be."""
    for lookup in relocation.lookups:
        for key in lookup.keys:
            if len(key) == 2 and (table := lookup.manifest.source(*key)):
                yield table, lookup


def moved_sources(relocations: Sequence[Relocation], file: SourceFile) -> list[FileResult]:
    """The file's result for each table. All that are edited have the same one, with all edits."""
    problems: dict[Relocation, list[FileResult]] = defaultdict(list)
    moving: dict[tuple[int, int], _Moving] = {}
    for relocation in relocations:
        for table, lookup in sources_of(relocation):
            parts = _parts_to_set(relocation, lookup, table)
            if parts and table.location == file.location:
                entry = _Moving(relocation, table, parts)
                if doubt := lookup.keys[table.key]:
                    problem = relocation.in_doubt(entry.span[0], doubt)
                    problems[relocation].append(FileResult(problems=(problem,)))
                else:
                    moving[entry.span] = entry
    while True:
        moving = {span: each for span, each in moving.items() if each.relocation not in problems}
        try:
            sources = items(child(compose(file.text), "sources")) if moving else ()
            edits = FileResult.combined([e for s in sources for e in _edits(file, s, moving)])
            break
        except _Stuck as stuck:
            for each in stuck.entries:
                problem = each.relocation.by_hand(stuck.offset, _SHARED)
                problems[each.relocation].append(FileResult(problems=(problem,)))
    edited = {each.relocation for each in moving.values()}
    return [edits if e in edited else FileResult.combined(problems[e]) for e in relocations]


class _Stuck(Exception):
    """These entries need a person. The others are then edited without them."""

    def __init__(self, entries: Sequence[_Moving], error: NeedsPerson) -> None:
        self.entries, self.offset = entries, error.problem.offset


def _parts_to_set(
    relocation: Relocation, lookup: TableLookup, table: SourceTable
) -> dict[int, str]:
    written = {1: table.identifier, 2: table.schema, 3: table.database}
    now = {at: lookup.manifest.evaluate(table.package, each) for at, each in written.items()}
    parts = {at: new for at, new in relocation.changed.items() if now[at].lower() != new.lower()}
    if 1 in parts and now[1].endswith("_*"):
        parts[1] += "_*"
    return parts


def _edits(
    file: SourceFile, source: Node, moving: dict[tuple[int, int], _Moving]
) -> Iterator[FileResult]:
    """The edits of one source, for each group of its tables that go to one place."""
    tables = items(child(source, "tables"))
    groups: dict[_Place, list[_Moving]] = defaultdict(list)
    for entry in filter(None, (moving.get(span_of(each)) for each in tables)):
        groups[entry.place].append(entry)
    all_move = sum(map(len, groups.values())) == len(tables) and () not in groups
    kept = max(groups, key=lambda place: len(groups[place]), default=()) if all_move else ()
    for place, group in groups.items():
        edits = [edit for each in group for edit in _identifier(file.text, each)]
        try:
            for at, part in place:
                key = next((e for e in _SYNONYMS[at] if child(source, e)), _SYNONYMS[at][0])
                edits.append(setting(file.text, source, (key,), part))
            method = _WHOLE if place and len(group) == len(tables) > 1 else _METHOD
            result = FileResult(tuple(edits), (), "checked", method, reads_table=True)
            yield result if place == kept else _split_off(file, source, group, result)
        except NeedsPerson as error:
            raise _Stuck(group, error) from error


def _identifier(text: str, entry: _Moving) -> list[Splice]:
    try:
        name = entry.parts.get(1)
        return [setting(text, entry.declared.entry, ("identifier",), name)] if name else []
    except NeedsPerson as error:
        raise _Stuck([entry], error) from error


def _split_off(
    file: SourceFile, source: Node, group: list[_Moving], edited: FileResult
) -> FileResult:
    """Give some tables an edited copy of their source.

    A schema belongs to a whole source, but dbt lets two entries share the source's name. They
    must be in two files, or its partial parsing keeps only one.
    """
    text, first, spans = file.text, group[0], {each.span for each in group}
    if any(each.anchor for _, each in descendants(source, frozenset())):
        raise NeedsPerson("", first.span[0])
    start, end = lines_of(text, source)
    cuts = {span_of(e): Splice(*lines_of(text, e), "") for e in items(child(source, "tables"))}
    edits = [*edited.splices, *(cut for span, cut in cuts.items() if span not in spans)]
    ending = line_end(text)
    copy = apply_splices(text[start:end], [each.shifted(-start) for each in edits])
    source_name, table_name = first.declared.key
    endings = (
        [table_name] if len(group) == 1 else ["_".join(dict(first.place).values()), table_name]
    )
    stems = (re.sub(r"\W", "_", f"{file.location.stem}_{source_name}_{e}") for e in endings)
    *better, last = map(file.location.with_stem, stems)
    location = next((each for each in better if each not in first.declared.package.kinds), last)
    new = location, f"version: 2{ending * 2}sources:{ending}{copy}"
    return replace(edited, splices=tuple(cuts[each.span] for each in group), creates=(new,))
