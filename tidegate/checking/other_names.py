"""Judges the code that reads a changed table under a name which only DataHub ties to it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tidegate.checking.consumers import by_file
from tidegate.checking.other_files import OtherFiles, Target
from tidegate.checking.policy import causes_of
from tidegate.checking.results import ChangedTable, CheckReport, ConsumerFile
from tidegate.code.files import FileView
from tidegate.code.index import ProjectIndex
from tidegate.core.table_name import TableName


def with_other_names(report: CheckReport, root: Path, dialect: str | None) -> CheckReport:
    """Add the files that read a changed table through a query engine or a share."""
    names = {each.table: each.sql_names for each in report.datahub or () if each.sql_names}
    if not names:
        return report
    index = ProjectIndex(FileView.of(root), dialect)
    files = OtherFiles(index, lambda: index.own_files)
    found = [
        reader
        for table in report.tables
        for reader in _readers(files, report, table, names.get(table.table, ()))
    ]
    consumers = by_file([*report.consumers, *found])
    decided = sum(each.verdict != "unknown" for each in consumers)
    coverage = report.coverage.replace(consumers=len(consumers), decided=decided)
    return report.replace(consumers=consumers, coverage=coverage)


def _readers(
    files: OtherFiles, report: CheckReport, table: ChangedTable, names: Sequence[str]
) -> Iterator[ConsumerFile]:
    own = TableName.parse(table.table)
    if not (others := [each for each in names if not own.matches(TableName.parse(each))]):
        return
    # A file that the table's own name reaches is judged already, by rules that know the branch.
    judged = {each.path for each in files.judge(Target(table))}
    for name in others:
        target = Target(table.replace(table=name), causes_of(report, table.table))
        for reader in files.judge(target):
            if reader.path not in judged:
                yield reader.replace(reads=(table.table,))
