"""Judges, with the patchers, the code that defines no table: queries, Python, LookML and so on."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from tidegate.checking.consumers import consumer_with
from tidegate.checking.results import ChangedTable, ConsumerFile
from tidegate.code.edits import line_of
from tidegate.code.file_kinds import is_sql
from tidegate.code.index import ProjectIndex
from tidegate.code.sql.retypes import fails_somewhere
from tidegate.code.words import Words, words_in
from tidegate.core.changes import Change, Drop, Redefine, Retype
from tidegate.core.findings import Certainty, FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.folder import ProjectPatcher
from tidegate.patching.model import MAX_CODE_LENGTH, Finding, Note, PatchReport, PatchRequest

_READ_UNDER = (
    r"""(?:from|join|into|update|table)\s+(?:[\w"`\[\]-]+\.)?["`\[]?(\w+)["`\]]?\.["`\[]?"""
)


@dataclass(frozen=True)
class Target:
    """A changed table, as the files outside the comparison know it."""

    table: ChangedTable
    causes: tuple[str, ...] = ()
    may_be_in: Callable[[str], bool] = bool
    """Whether a schema of this lower-case name may be its own."""
    exempt: Collection[Path] = ()
    """The files whose use of it is judged elsewhere."""
    model: str = ""
    """The dbt node that builds it on the branch."""


class OtherFiles:
    """Judges some files of the branch against one changed table after another."""

    def __init__(self, index: ProjectIndex, locations: Callable[[], list[Path]]) -> None:
        self._index, self._locations = index, cache(locations)
        self._notes: dict[str, Note] = {}

    def take_notes(self) -> dict[str, Note]:
        """What the patchers could not decide since the last call, in files without a tie."""
        notes, self._notes = self._notes, {}
        return notes

    def judge(self, target: Target) -> Iterator[ConsumerFile]:
        """The verdict on each file that reads the table. A file may get several."""
        table = target.table
        failing = [each for each in table.changes if _can_fail(each)]
        altering = [each for each in table.changes if not _can_fail(each)]
        report = self._ask(target, failing)
        self._notes |= {each.path: each for each in report.notes}
        read_whole = report.readers if table.removed else ()
        # With no change that can fail, the report only says who reads the table.
        risky = self._with_findings(report, failing, table) if failing or table.removed else ()
        found = [each.replace(at_risk=True) for each in risky if each.path not in read_whole]
        if altering:
            mild = self._with_findings(self._ask(target, altering), altering, table)
            found += (consumer_with(e.path, list(map(_as_change, e.findings))) for e in mild)
        found += (consumer_with(each, self._of_whole(target, each)) for each in report.readers)
        return (each.replace(reads=(table.table,), causes=target.causes) for each in found)

    def naming(self, target: Target, column: str) -> list[str]:
        """The paths of the files that surely name a column of the table."""
        files = self._ask(target, [Drop(column=column)]).files
        is_use = {(FindingKind.COLUMN, Certainty.BREAKS)}.intersection
        return [e.path for e in files if is_use((f.kind, f.certainty) for f in e.findings)]

    def having_all(self, words: Sequence[str]) -> set[Path]:
        """The files that have every one of these words; none if there are no words."""
        return set.intersection(*map(self._having, words)) if words else set()

    def scripts_naming(self, table: str) -> dict[Path, str]:
        """The text of each SQL file that spells a table's name."""
        return {each: self._index.files.text(each) for each in self._having(table) if is_sql(each)}

    @cached_property
    def _without_dbt(self) -> ProjectIndex:
        """An index in which a name means a table, whatever dbt calls so."""
        return ProjectIndex(
            replace(self._index.files, locations=self._locations()), self._index.dialect
        )

    def _asked_as(self, target: Target) -> tuple[ProjectIndex, str]:
        """A model goes by its own name, unless the index takes that for a source's."""
        lookups = self._index.find(target.model).lookups if target.model else []
        if lookups and not any(len(key) == 2 for each in lookups for key in each.keys):
            return self._index, target.model
        is_plain = target.model or target.table.removed
        return self._without_dbt if is_plain else self._index, target.table.table

    @cached_property
    def _spelling(self) -> dict[str, set[Path]]:
        """The files that have each word. Those that cannot be read are under the empty one."""
        found = defaultdict(set)
        for location in self._locations():
            text = self._index.files.text_or_none(location)
            for word in [""] if text is None else words_in(text):
                found[word].add(location)
        return found

    def _having(self, name: str) -> set[Path]:
        longest = max(re.findall(r"\w+", name.lower()), key=len, default="")
        return self._spelling.get(longest, set())

    def _ask(self, target: Target, changes: Sequence[Change]) -> PatchReport:
        table = TableName.parse(target.table.table).table
        spelling = self._having(table) | self._having(target.model or table)
        naming = {each for each in spelling if not self._reads_namesakes(each, table, target)}
        # A pattern, or a value from another file, may tie a file to a table that it never spells.
        columns = [each.column for each in changes if _can_fail(each)]
        unnamed = (
            set[Path]().union(*map(self._having, [*columns, ""] if columns else ())) - spelling
        )
        if not (only := (naming | unnamed).difference(target.exempt)):
            return PatchReport()
        index, name = self._asked_as(target)
        schemas = {name: target.table.columns} if target.table.columns else {}
        request = PatchRequest(
            table=name, changes=tuple(changes), dialect=index.dialect, schemas=schemas
        )
        return ProjectPatcher(index, request, only).report()

    def _reads_namesakes(self, location: Path, table: str, target: Target) -> bool:
        """Whether a file spells the name only for tables in schemas that are not the target's."""
        text, name = self._index.files.text(location).lower(), re.escape(table.lower())
        if not re.search(rf"""\.["`\[]?{name}\b""", text):  # far quicker than what follows
            return False
        schemas = re.findall(rf"\b{_READ_UNDER}{name}\b", text)
        # Before a dot, the name only qualifies a column.
        mentions = re.findall(rf"""\b{name}\b(?!["`\]]?\.)""", text)
        return 0 < len(schemas) == len(mentions) and not any(map(target.may_be_in, schemas))

    def _with_findings(
        self, report: PatchReport, changes: Sequence[Change], table: ChangedTable
    ) -> Iterator[ConsumerFile]:
        """A line that a patcher would edit is one that depends on the change."""
        for file in (each for each in report.files if each.action == "edit"):
            findings = list(file.findings)
            for edit in file.edits:
                used = [each for each in changes if Words([each.column]).occur_in(edit.before)]
                what = ", ".join(map(str, used or changes))
                finding = Finding(
                    line=edit.line,
                    reason=f"This depends on {table.table}: {what}.",
                    code=edit.before.strip()[:MAX_CODE_LENGTH],
                    kind=FindingKind.COLUMN,
                    certainty=Certainty.BREAKS,
                )
                findings.append(finding)
            yield consumer_with(file.path, findings)

    def _of_whole(self, target: Target, path: str) -> list[Finding]:
        """What a reader is in for, whichever columns it uses."""
        table = target.table
        if table.removed:
            reason = f"This reads {table.table}, which is {table.descriptions[0]}. "
            reason += "Read another table, or keep it."
            certainty = Certainty.BREAKS
        elif table.doubt:
            reason = f"{table.table} may have other rows or columns. {table.doubt}"
            certainty = Certainty.UNKNOWN
        elif table.rows_change:
            reason, certainty = (
                f"This reads {table.table}, whose rows may differ.",
                Certainty.CHANGES,
            )
        else:
            return []
        location = self._index.files.root / path
        text = self._index.files.text(location)
        index, name = self._asked_as(target)
        uses = index.references(name, location)
        offset = uses[0].start if uses else Words([TableName.parse(table.table).table]).first(text)
        line = line_of(text, offset or 0)
        return [Finding(line=line, reason=reason, kind=FindingKind.TABLE, certainty=certainty)]


def _can_fail(change: Change) -> bool:
    """Whether a use of the column may stop working, rather than give other values."""
    return (
        fails_somewhere(change) if isinstance(change, Retype) else not isinstance(change, Redefine)
    )


def _as_change(finding: Finding) -> Finding:
    is_sure = finding.certainty is Certainty.BREAKS
    return finding.replace(certainty=Certainty.CHANGES) if is_sure else finding
