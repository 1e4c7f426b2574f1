"""Points a dbt source at its table's new place. The calls of `source` stay as they are."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tidegate.code.dbt.lookup import TableLookup
from tidegate.code.dbt.manifest import SourceTable
from tidegate.code.dbt.yaml_nodes import child, compose, descendants, items, span_of
from tidegate.code.edits import Splice, apply_splices, line_end
from tidegate.code.files import SourceFile
from tidegate.patching.file_patches import NeedsPerson
from tidegate.patching.moving.relocation import Relocation
from tidegate.patching.moving.yaml_settings import lines_of, setting
from tidegate.patching.patcher import FileResult

_METHOD = "The source has the table's new place, and its other tables keep theirs."
_SYNONYMS = {2: ("schema", "dataset"), 3: ("database", "project")}


def moved_sources(relocation: Relocation, file: SourceFile) -> Iterator[FileResult]:
    """The result for each source in the file that is the table."""
    for lookup in relocation.lookups:
        for key, doubt in lookup.keys.items():
            table = lookup.manifest.source(*key) if len(key) == 2 else None
            if not table or table.location != file.location:
                continue
            if not (parts := _parts_to_set(relocation, lookup, table)):
                continue
            if doubt:
                yield FileResult(problems=(relocation.in_doubt(span_of(table.entry)[0], doubt),))
                continue
            try:
                yield _moved(file, table, parts)
            except NeedsPerson as error:
                cause = "The source's YAML is computed, or shared through an anchor."
                yield FileResult(problems=(relocation.by_hand(error.problem.offset, cause),))


def _parts_to_set(
    relocation: Relocation, lookup: TableLookup, table: SourceTable
) -> dict[int, str]:
    written = {1: table.identifier, 2: table.schema, 3: table.database}
    now = {at: lookup.manifest.evaluate(table.package, each) for at, each in written.items()}
    parts = {at: new for at, new in relocation.changed.items() if now[at].lower() != new.lower()}
    if 1 in parts and now[1].endswith("_*"):
        parts[1] += "_*"
    return parts


def _moved(file: SourceFile, declared: SourceTable, parts: dict[int, str]) -> FileResult:
    text, entry = file.text, declared.entry
    result = FileResult(assurance="checked", method=_METHOD, reads_table=True)
    sources = items(child(compose(text), "sources"))
    source, table = next(
        (source, table)
        for source in sources
        for table in items(child(source, "tables"))
        if span_of(table) == span_of(entry)
    )
    others = [each for each in items(child(source, "tables")) if each is not table]
    edits = [setting(text, table, ("identifier",), parts[1])] if 1 in parts else []
    for at in sorted(parts.keys() - {1}, reverse=True):
        key = next((each for each in _SYNONYMS[at] if child(source, each)), _SYNONYMS[at][0])
        edits.append(setting(text, source, (key,), parts[at]))
    if not others or parts.keys() == {1}:
        return replace(result, splices=tuple(edits))
    # A schema belongs to a whole source, but dbt lets two entries share the source's name.
    # They must be in two files, or its partial parsing keeps only one.
    if any(each.anchor for _, each in descendants(source, frozenset())):
        raise NeedsPerson("", span_of(table)[0])
    start, end = lines_of(text, source)
    edits += [Splice(*lines_of(text, each), "") for each in others]
    ending = line_end(text)
    copy = apply_splices(text[start:end], [each.shifted(-start) for each in edits])
    stem = re.sub(r"\W", "_", "_".join([file.location.stem, *declared.key]))
    new = file.location.with_stem(stem), f"version: 2{ending * 2}sources:{ending}{copy}"
    return replace(result, splices=(Splice(*lines_of(text, table), ""),), creates=(new,))
