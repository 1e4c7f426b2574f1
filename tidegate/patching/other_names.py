"""Patches the files that read a table under another of its names."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache

from tidegate.code.dbt.identity import FoundTable
from tidegate.code.files import SourceFile
from tidegate.code.problems import Problem
from tidegate.code.sql.schemas import columns_of
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult, Patcher


def under_name(request: PatchRequest, name: TableName) -> PatchRequest:
    """The same request, for a table that SQL reads under this name."""
    if TableName.parse(request.table).folded() == name:
        return request
    columns = columns_of(request.table, request.schemas)
    schemas = {**request.schemas, str(name): dict(columns)} if columns else request.schemas
    return request.replace(table=str(name), schemas=schemas)


class OtherNames:
    """Adds to a file's result what follows from the table's other names, such as `dev_core.orders`.

    `patchers(name)` makes the patchers for one name, in the order in which they claim files.
    `in_catalog` has the names that DataHub gives it. A dbt source may stand for one of those, so
    they count also in a file that does not spell them.
    """

    def __init__(
        self,
        table: FoundTable,
        in_catalog: Iterable[TableName],
        patchers: Callable[[TableName], list[Patcher]],
    ) -> None:
        self._doubts = table.other_names
        self._in_catalog = [each for each in in_catalog if not each.matches(table.name)]
        self._patchers = cache(patchers)

    def added_to(self, result: FileResult, file: SourceFile) -> FileResult:
        """A file's result under all names, given that under the first."""
        for name, doubt in self._names_for(file.text):
            claiming = (each for each in self._patchers(name) if each.claims(file.location))
            if patcher := next(claiming, None):
                result = _both(result, patcher.patch(file), name, doubt)
        return result

    def _names_for(self, text: str) -> Iterator[tuple[TableName, str]]:
        yield from ((name, "") for name in self._in_catalog)
        for name, doubt in self._doubts.items():
            spelt = r"\W{1,4}".join(map(re.escape, name))
            if name[0] in text.lower() and re.search(rf"\b{spelt}\b", text, re.I):
                yield name, doubt


def _both(first: FileResult, other: FileResult, name: TableName, doubt: str) -> FileResult:
    fresh = [each for each in other.splices if each not in first.splices]
    if fresh and doubt:
        reason = f"The change breaks this if {name} is the changed table. {doubt}"
    elif fresh and not set(first.splices) <= set(other.splices):
        reason = f"This reads the changed table under two names. Edit its uses of {name} as well."
    else:
        return FileResult.combined([first, other])
    problem = Problem.unknown(FindingKind.TABLE, fresh[0].start, reason)
    return FileResult.combined([first, replace(other, splices=(), problems=(problem,))])
