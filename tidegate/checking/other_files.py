"""Asks the patchers about consumers that define no table: queries, Python and LookML."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from tidegate.checking.results import ChangedTable, ConsumerFile, Verdict
from tidegate.code.edits import line_of
from tidegate.code.index import ProjectIndex
from tidegate.code.words import Words
from tidegate.core.changes import Change, Redefine
from tidegate.core.findings import Certainty, FindingKind
from tidegate.patching.folder import patch_project
from tidegate.patching.model import MAX_CODE_LENGTH, FilePatch, Finding, PatchReport, PatchRequest

_broken_use = partial(Finding, kind=FindingKind.COLUMN, certainty=Certainty.BREAKS)


def judge_other_files(
    index: ProjectIndex,
    table: ChangedTable,
    columns: Mapping[str, str],
    candidates: Iterable[Path],
) -> Iterator[ConsumerFile]:
    """Judge those of the candidates that name a changed table.

    `columns` are all that the table had, or none.
    """
    structural = [each for each in table.changes if not isinstance(each, Redefine)]
    redefined = [each for each in table.changes if isinstance(each, Redefine)]
    naming = index.mentions(table.table, candidates)

    def ask(changes: Sequence[Change]) -> PatchReport:
        schemas = {table.table: dict(columns)} if columns else {}
        request = PatchRequest(
            table=table.table, changes=tuple(changes), dialect=index.dialect, schemas=schemas
        )
        return patch_project(index, request, only=naming) if naming else PatchReport()

    def consumer(path: str, verdict: Verdict, findings: Sequence[Finding] = ()) -> ConsumerFile:
        return ConsumerFile(
            path=path, verdict=verdict, findings=tuple(findings), reads=(table.table,)
        )

    report = ask(structural)
    files = [each for each in report.files if not (table.removed and each.path in report.readers)]
    for file in (*files, *(ask(redefined).files if redefined else ())):
        yield consumer(file.path, _verdict(file), _findings(file, table))
    for path in report.readers:
        location = index.files.root / path
        needs_line = table.removed or table.changes_whole
        uses = index.references(table.table, location) if needs_line else []
        offset = uses[0].start if uses else naming.get(location, 0)
        line = line_of(index.files.text(location), offset)
        read = partial(Finding, line=line, kind=FindingKind.TABLE)
        if table.removed:
            reason = f"This reads {table.table}, which is {table.descriptions[0]}."
            yield consumer(path, "breaks", [read(reason=reason, certainty=Certainty.BREAKS)])
        elif table.changes_whole:
            reason = f"{table.table} may have other rows or columns. {table.doubt}".strip()
            yield consumer(path, "unknown", [read(reason=reason, certainty=Certainty.UNKNOWN)])
        else:
            yield consumer(path, "unaffected")


def _verdict(file: FilePatch) -> Verdict:
    is_sure = file.edits or any(each.certainty is Certainty.BREAKS for each in file.findings)
    return "breaks" if is_sure else "unknown"


def _findings(file: FilePatch, table: ChangedTable) -> list[Finding]:
    found = list(file.findings)
    for edit in file.edits:
        used = [each for each in table.changes if Words([each.column]).occur_in(edit.before)]
        reason = f"This depends on {table.table}: {', '.join(map(str, used or table.changes))}."
        code = edit.before.strip()[:MAX_CODE_LENGTH]
        found.append(_broken_use(line=edit.line, reason=reason, code=code))
    return found
