"""Renders a dbt project, and shows its tables to the resolver, with columns that are to go."""

from collections.abc import Callable

from tidegate.code.dbt.calls import CallKey
from tidegate.code.dbt.columns import Columns
from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.relations import DbtRelation
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.relations import Column, Relation
from tidegate.code.sql.schemas import Lookup, Tables, among_unknown
from tidegate.code.sql.script import Statement, read_script
from tidegate.core.table_name import TableName
from tidegate.patching.model import PatchRequest
from tidegate.patching.refactoring.dbt.renderer import RefactoringRenderer


class DroppingTables(Tables):
    """Tables whose dropped columns carry a label.

    `going(name)` gives those of a table, each with whether it has gone already.
    """

    records_every_name = True

    def __init__(
        self, rules: Rules, lookup: Lookup, going: Callable[[TableName], dict[str, bool]]
    ) -> None:
        super().__init__(rules, lookup)
        self._going = going
        self.assumed: dict[str, list[str]] = {}
        """Columns that a table of unknown ones is taken to have, and that stay."""

    def relation(self, name: TableName) -> Relation:
        going, relation = self._going(name), super().relation(name)
        known = {each.name.lower() for each in relation.columns}
        added = [each for each in (*going, *self.assumed.get(str(name), ())) if each not in known]
        columns = [*relation.columns, *(e._replace(floating=True) for e in self._columns(added))]
        if added and len(relation.columns) == 1 and columns[0].is_unknown:
            columns = among_unknown(self._columns(added), added)
        return relation._replace(columns=[_labelled(each, going) for each in columns])


def _labelled(column: Column, going: dict[str, bool]) -> Column:
    name = column.name.lower()
    if name not in going:
        return column
    if going[name]:
        return column._replace(label=name, gone=True, former=name, floating=False)
    return column._replace(label=name)


class DroppingRenderer(RefactoringRenderer):
    """Renders one project, some of whose tables lose columns."""

    def __init__(self, manifest: Manifest, request: PatchRequest) -> None:
        super().__init__(manifest, request)
        self.absent: dict[CallKey, frozenset[str]] = {}
        """In lower case, the dropped columns that the code no longer gives."""
        self.unlisted: set[str] = set()
        """Those of them whose tables a macro has listed since the caller emptied this."""

    def statements(self, text: str) -> list[Statement]:
        """Parse rendered SQL."""
        return read_script(text, self._dialects, None)

    def tables(self, rules: Rules, *, after: bool = False) -> DroppingTables:
        """The tables as they are now, or once the columns have gone."""

        def going(name: TableName) -> dict[str, bool]:
            absent = self.absent.get(self.key_of(str(name)) or (), ())
            names = (each.column.lower() for each in self._changes_of(name))
            return {each: after or each in absent for each in names}

        return DroppingTables(rules, self._columns_of, going)

    def _listed_columns(self, relation: DbtRelation, expected: list[str]) -> Columns:
        absent = self.absent.get(self.key_of(relation.dotted) or (), ())
        self.unlisted.update(absent)
        listed = super()._listed_columns(relation, expected)
        return {name: dtype for name, dtype in listed.items() if name.lower() not in absent}
