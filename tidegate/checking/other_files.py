"""Asks the patchers about consumers that define no table: queries, Python and LookML."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tidegate.checking.results import ChangedTable, Consumer, Verdict
from tidegate.code.edits import line_of
from tidegate.code.words import Words
from tidegate.core.changes import Change, Drop, Redefine
from tidegate.patching.folder import patch_folder
from tidegate.patching.model import FilePatch, Finding, PatchReport, PatchRequest

_UNSURE = re.compile(
    r"\bmay\b(?! not restore)|cannot be (parsed|read|rendered)|not analysed|unknown\b(?!;)"
)


def judge_other_files(
    root: Path,
    table: ChangedTable,
    columns: Mapping[str, str],
    texts: Mapping[Path, str | None],
    dialect: str | None,
) -> Iterator[Consumer]:
    """`columns` are all those that the table had, or none. A text is None if it is unreadable."""
    name = Words([table.table.rpartition(".")[2]])
    structural = [each for each in table.changes if not isinstance(each, Redefine)]
    redefined = [Drop(column=each.column) for each in table.changes if isinstance(each, Redefine)]
    naming = {
        each: text or "" for each, text in texts.items() if text is None or name.occur_in(text)
    }

    def ask(changes: Sequence[Change]) -> PatchReport:
        schemas = {table.table: dict(columns)} if columns else {}
        request = PatchRequest(
            table=table.table, changes=tuple(changes), dialect=dialect, schemas=schemas
        )
        return patch_folder(root, request, only=naming) if naming else PatchReport()

    def consumer(path: str, verdict: Verdict, findings: Sequence[Finding] = ()) -> Consumer:
        return Consumer(path=path, verdict=verdict, findings=tuple(findings), reads=(table.table,))

    report = ask(structural)
    for file in report.files:
        if not (table.removed and file.path in report.readers):
            yield consumer(file.path, _verdict(file), _findings(file, table))
    for file in ask(redefined).files if redefined else ():
        findings = [
            each.replace(
                reason=re.sub(r" Remove the use.*", "", each.reason).replace("dropped", "redefined")
            )
            for each in _findings(file, table)
        ]
        yield consumer(file.path, _verdict(file), findings)
    for path in report.readers:
        text = naming.get(root / path, "")
        line = line_of(text, name.first(text) or 0)
        if table.removed:
            reason = f"This reads {table.table}, which is {table.descriptions[0]}."
            yield consumer(path, "breaks", [Finding(line=line, reason=reason)])
        elif table.changes_whole:
            reason = f"{table.table} may have other rows or columns. {table.doubt}".strip()
            yield consumer(path, "unknown", [Finding(line=line, reason=reason)])
        else:
            yield consumer(path, "unaffected")


def _verdict(file: FilePatch) -> Verdict:
    is_sure = file.edits or not all(_UNSURE.search(each.reason) for each in file.findings)
    return "breaks" if is_sure else "unknown"


def _findings(file: FilePatch, table: ChangedTable) -> list[Finding]:
    found = list(file.findings)
    for edit in file.edits:
        used = [each for each in table.changes if Words([each.column]).occur_in(edit.before)]
        reason = f"This depends on {table.table}: {', '.join(map(str, used or table.changes))}."
        found.append(Finding(line=edit.line, reason=reason, code=edit.before.strip()[:300]))
    return found
