"""The tables and views that DDL leaves, as definitions."""

from dataclasses import replace

from tidegate.checking.definitions.model import Body, Definition, Query, Script
from tidegate.checking.queries.shapes import Shape, ShapeColumn, UnlistedColumns, digest
from tidegate.code.ddl.schema import Schema
from tidegate.code.ddl.tables import Table, TableColumn
from tidegate.core.table_name import TableName


def ddl_definitions(base: Schema, branch: Schema) -> tuple[list[Definition], list[Definition]]:
    """The tables that DDL leaves in the base, and those in the branch.

    The base is taken to have each table that the branch alters although no DDL creates it.
    """
    assumed = {
        e: Table(e, branch.tables[e].file) for e in sorted(branch.assumed) if e in branch.tables
    }
    olds = {
        name: _definition(name, _with_respelled(table, branch.tables.get(name)))
        for name, table in (assumed | base.tables).items()
    }
    news = {name: _definition(name, table) for name, table in branch.tables.items()}
    for name in base.tables.keys() & news.keys():
        # A new definition that does not parse is reported as such, and is not compared.
        old, new = base.tables[name].definition, branch.tables[name].definition
        if new and not new.statement.tree and not (old and old.text == new.text):
            news[name] = olds[name]
    return list(olds.values()), list(news.values())


def _with_respelled(old: Table, new: Table | None) -> Table:
    """A table with the columns that only the branch names, by changing the case of their names."""
    respelled = (
        TableColumn(each.first_exact, each.origin, exact=each.first_exact)
        for each in (new.columns if new else ())
        if each.first_exact.lower() == each.name.lower() and not old.column(each.name)
    )
    return replace(old, columns=(*old.columns, *respelled))


def _definition(name: TableName, table: Table) -> Definition:
    code = ""
    if table.is_dropped:
        body = Body(disabled=True)
    elif table.query and table.definition:
        statement = table.definition.statement
        queries, scripts = (Query(table.query, statement.rules, int),), (Script([statement], int),)
        hidden = digest(table.writes) if table.writes else ""
        body, code = Body(queries, scripts=scripts, hidden=hidden), statement.text
    else:
        rest = UnlistedColumns(digest(table.origin), table.former_names)
        columns = tuple(map(_column, table.columns))
        rows = digest(rest.term, table.writes) if table.writes else rest.term
        body = Body(declared=Shape(rows, columns, () if table.is_complete else (rest,)))
    file, identity = table.file, (body.declared, body.disabled, body.hidden, code)
    return Definition(
        name,
        "ddl",
        file.location,
        file.text,
        name.__str__,
        lambda: body,
        identity,
        code,
        unique=table.unique_sets,
    )


def _column(column: TableColumn) -> ShapeColumn:
    table, first_name = column.origin
    found = UnlistedColumns(digest(table), places=column.rewrites).pick(first_name)
    if column.cast_to:
        # With no type to compare, the statement itself shows that the type changes.
        found = replace(found, term=digest(column.cast_to, found.term), uncast=found.term)
    return replace(
        found,
        name=column.name,
        type=column.type,
        required=column.required,
        exact=column.exact,
        is_added=column.is_added,
    )
