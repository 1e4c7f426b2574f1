"""Moves a table that Dataform declares or builds: in its config, and in each `ref` to it."""

import re
from collections.abc import Iterator

from tidegate.code.dataform.project import Action, DataformProject
from tidegate.code.dataform.sqlx import read_sqlx
from tidegate.code.dataform.tokens import split
from tidegate.code.edits import Splice
from tidegate.code.embedded.text import has_hole
from tidegate.code.files import SourceFile
from tidegate.core.table_name import TableName
from tidegate.patching.moving.relocation import Relocation
from tidegate.patching.patcher import FileResult

_METHOD = "The table's declaration, and each `ref` to it, has the new name."
_KEYS = {1: "name", 2: "schema", 3: "database"}
_NAMING = re.compile(r"\b(?:ref|resolve)\s*\(([^()]*)\)|\bdependencies\s*:\s*\[([^\]]*)\]")
_STRING = re.compile(r"""["']([^"']*)["']""")


def moved(
    relocation: Relocation, file: SourceFile, project: DataformProject, own: Action
) -> FileResult:
    """Patch what names the table outside a file's SQL."""
    parts = [*_refs(relocation, file.text, project)]
    if not has_hole(own.name) and (doubt := relocation.doubt_about(own.table)) is not None:
        parts.append(_config(relocation, file.text, own, doubt))
    return FileResult.combined(parts)


def _edited(splices: list[Splice]) -> FileResult:
    return FileResult(tuple(splices), assurance="checked", method=_METHOD, reads_table=True)


def _refs(relocation: Relocation, text: str, project: DataformProject) -> Iterator[FileResult]:
    for found in _NAMING.finditer(text):
        strings = list(_STRING.finditer(text, *found.span()))
        for name in (each for each in strings if each[1].lower() == relocation.old.table):
            path = strings if found[1] else [name]
            is_plain = not _STRING.sub("", found[1] or "").strip(", ") and path[-1] is name
            tables = [each.table for each in project.actions_called(name[1])]
            written = TableName(each[1] for each in path)
            meant = [each for each in tables if not is_plain or each.matches(written)] or [written]
            doubts = {relocation.doubt_about(each) for each in meant}
            if doubts == {""} and is_plain:
                changed = [each for each in relocation.changed.items() if each[0] <= len(path)]
                yield _edited([Splice(*path[-at].span(1), part) for at, part in changed])
            elif doubts != {None}:
                cause = "It is not clear which table this `ref` gives."
                yield FileResult(problems=(relocation.in_doubt(name.start(), cause),))


def _config(relocation: Relocation, text: str, own: Action, doubt: str) -> FileResult:
    config = read_sqlx(text).config
    if doubt or not config or not own.is_declared:
        cause = doubt or "Dataform builds this table, and would leave its stored rows behind."
        return FileResult(problems=(relocation.in_doubt(config.start if config else 0, cause),))
    given = {key.text.strip("\"'"): rest for key, *rest in split(config.inside)}
    splices = []
    for at, part in relocation.changed.items():
        if (tokens := given.get(_KEYS[at])) is None:
            splices.append(Splice(config.start + 1, config.start + 1, f' {_KEYS[at]}: "{part}",'))
        elif [each.kind for each in tokens[1:]] == ["string"]:
            splices.append(Splice(tokens[1].start + 1, tokens[1].end - 1, part))
        else:
            cause = f"Its {_KEYS[at]} is computed."
            return FileResult(problems=(relocation.by_hand(config.start, cause),))
    return _edited(splices)
