"""Writes a column's new name into its declaration, in the way of each ORM."""

import re
from collections.abc import Iterator

import libcst as cst

from tidegate.code.edits import Splice
from tidegate.code.embedded.text import escaped
from tidegate.code.python.orm_columns import COLUMN_CALLS, MappedColumn, Orm, mapped_annotation
from tidegate.code.python.syntax import ParsedModule, keyword_of, last_name, string_of


class ColumnEditor:
    """Edits one declaration. SQLAlchemy's `key` keeps the old name for constraints and `.c`."""

    def __init__(self, syntax: ParsedModule, orm: Orm, column: MappedColumn, name: str) -> None:
        self._syntax = syntax
        self._orm = orm
        self._column = column
        near = re.search("[\"']", syntax.code(column.node))
        first = near or re.search(r"""(?<!["'])["'](?=\w+["'])""", syntax.source)
        self._quote = first[0] if first else '"'
        self._name = self._literal(name)
        self._key = self._literal(column.key)

    def splices(self) -> Iterator[Splice]:
        """The edits; none if the declaration has a form that is not edited."""
        column, call = self._column, self._column.call
        if column.name_node:
            yield Splice(*self._syntax.span(column.name_node), self._name)
        if call and last_name(call) in COLUMN_CALLS:
            yield from self._sqlalchemy(call)
        elif self._orm == "sqlmodel":
            yield from self._sqlmodel_field(call) if call else self._new_sqlmodel_field()
        elif call and not column.name_node:
            yield self._appended(call, f"db_column={self._name}")
        elif generic := mapped_annotation(column.node):
            yield from self._new_mapped_column(generic)

    def _sqlalchemy(self, call: cst.Call) -> Iterator[Splice]:
        added = [] if keyword_of(call, "key") else [f"key={self._key}"]
        if not call.args:
            added.insert(0, self._name)
        elif not self._column.name_node:
            start = self._syntax.start(call.args[0])
            yield Splice(start, start, f"{self._name}, ")
        if added:
            yield self._appended(call, ", ".join(added))

    def _new_mapped_column(self, generic: cst.BaseExpression) -> Iterator[Splice]:
        prefix = self._syntax.code(generic).removesuffix("Mapped")
        imports = [] if prefix else self._import_beside("Mapped", "mapped_column")
        if imports is not None:
            end = self._syntax.span(self._column.node)[1]
            yield Splice(end, end, f" = {prefix}mapped_column({self._name}, key={self._key})")
            yield from imports

    def _sqlmodel_field(self, call: cst.Call) -> Iterator[Splice]:
        options = keyword_of(call, "sa_column_kwargs")
        if not isinstance(options, cst.Dict):
            yield self._appended(call, self._sqlmodel_options())
            return
        given = [string_of(getattr(each, "key", None)) for each in options.elements]
        end = self._syntax.span(options.elements[-1].value)[1]
        for option, value in (("name", self._name), ("key", self._key)):
            if option not in given:
                yield Splice(end, end, f", {self._literal(option)}: {value}")

    def _new_sqlmodel_field(self) -> Iterator[Splice]:
        node, imports = self._column.node, self._import_beside("SQLModel", "Field")
        if imports is None or not isinstance(node, cst.AnnAssign):
            return
        if "Annotated" in self._syntax.code(node.annotation):
            return
        end = self._syntax.span(node)[1]
        if node.value:
            start = self._syntax.start(node.value)
            yield Splice(start, start, "Field(default=")
            yield Splice(end, end, f", {self._sqlmodel_options()})")
        else:
            yield Splice(end, end, f" = Field({self._sqlmodel_options()})")
        yield from imports

    def _sqlmodel_options(self) -> str:
        name, key = self._literal("name"), self._literal("key")
        return f"sa_column_kwargs={{{name}: {self._name}, {key}: {self._key}}}"

    def _import_beside(self, known: str, wanted: str) -> list[Splice] | None:
        """The edits that import a name from where another comes; None if that cannot be done."""
        parents = self._syntax.parents
        aliases = (parents[each] for each in self._syntax.names.get(known, ()))
        alias = next((each for each in aliases if isinstance(each, cst.ImportAlias)), None)
        statement = parents[alias] if alias else None
        if not alias or not isinstance(statement, cst.ImportFrom) or not statement.module:
            return None
        package = self._syntax.code(statement.module)
        uses = [parents[each] for each in self._syntax.names.get(wanted, ())]
        sources = (parents[each] for each in uses if isinstance(each, cst.ImportAlias))
        if any(self._syntax.code(each).startswith(f"from {package} ") for each in sources):
            return []
        is_own = package in ("sqlalchemy.orm", "sqlmodel")
        end = self._syntax.span(alias.asname.name if alias.asname else alias.name)[1]
        return [Splice(end, end, f", {wanted}")] if is_own and not uses else None

    def _appended(self, call: cst.Call, arguments: str) -> Splice:
        end = self._syntax.span(call.args[-1])[1] if call.args else self._syntax.span(call)[1] - 1
        return Splice(end, end, f", {arguments}" if call.args else arguments)

    def _literal(self, text: str) -> str:
        return self._quote + escaped(text, self._quote) + self._quote
