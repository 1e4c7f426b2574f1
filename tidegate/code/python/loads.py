"""Recognises the calls that load a table into a frame, and frames that hide a table's name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import libcst as cst

from tidegate.code.python.folder import imported_words
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.syntax import ParsedModule, last_name
from tidegate.code.python.values import Call, Text, Values, constant

Library = Literal["pandas", "polars", "spark", "snowpark", "duckdb", "ibis"]

CONVERSIONS: dict[str, Library] = {
    **dict.fromkeys(("df", "fetchdf", "fetch_df", "to_df", "to_pandas", "toPandas"), "pandas"),
    **dict.fromkeys(("to_dataframe", "fetch_pandas_all"), "pandas"),
    **dict.fromkeys(("pl", "from_pandas"), "polars"),
}
_QUERY_READERS: dict[str, Library] = {
    **dict.fromkeys(("read_sql", "read_sql_query", "read_gbq", "get_pandas_df"), "pandas"),
    **dict.fromkeys(("read_database", "read_database_uri"), "polars"),
}
_BY_IMPORT: dict[str, Library] = {
    "snowpark": "snowpark",
    "pyspark": "spark",
    "spark": "spark",
    "ibis": "ibis",
    "duckdb": "duckdb",
}
_BY_DIALECT: dict[str | None, Library] = {
    "snowflake": "snowpark",
    "databricks": "spark",
    "spark": "spark",
    "bigquery": "spark",
    "duckdb": "duckdb",
}
_SESSION = re.compile(
    r"(duckdb|ibis)\b.*|([\w.]*[._])?"
    r"(con|conn|connection|cx|db|duck\w*|session|ss|\w*context)(\.read)?",
    re.I | re.S,
)
_NOT_A_SESSION = {"sa", "sqlalchemy", "sql", "st", "dlt", "dp", "pa", "pyarrow", "exp", "ibis"}
_REGISTERS_A_VIEW = re.compile(r"register(TempTable)?|create\w*Temp(orary)?View|create_view")
_SCANS_VARIABLES = re.compile(r"duckdb\.(sql|query)|pl\.sql|.*sqldf")
_OPENS_A_DATABASE = re.compile(r"\battach\b|set_default_connection|connection=", re.I)


@dataclass(frozen=True)
class FrameLoad:
    """A call that loads a table, or a query's result, into a frame."""

    call: Call
    node: cst.Call
    """The expression that gives the frame."""
    library: Library | None
    tables: tuple[str, ...] = ()
    """Each name that the table may have. Empty if the frame is the result of a query."""


class LoadFinder:
    """Tells which of a module's calls load a frame."""

    def __init__(self, syntax: ParsedModule, dialect: str | None) -> None:
        self._syntax = syntax
        self._dialect = dialect
        self._imports = imported_words(syntax.source)

    def of_table(self, call: Call) -> FrameLoad | None:
        """The load, if the call reads a table by its name."""
        name, function = call.name, call.node.func
        if name == "read_sql_table":
            tables = qualified(call.argument(0, "table_name", "table"), call.argument(2, "schema"))
            return FrameLoad(call, call.node, "pandas", tables)
        if name in ("read_sql", "read_gbq"):
            tables = qualified(call.argument(0, "sql", "query_or_table"))
            return FrameLoad(call, call.node, "pandas", tables) if tables else None
        if not isinstance(function, cst.Attribute):
            return None
        receiver = self._syntax.code(function.value)
        if name == "table" and receiver not in _NOT_A_SESSION:
            tables = qualified(call.argument(0, "tableName"), call.keywords.get("database", ()))
            return self._converted(FrameLoad(call, call.node, self._session(receiver), tables))
        if not re.search(r"\.\s*read(Stream)?\b", receiver):
            return None
        if name == "jdbc":
            return FrameLoad(call, call.node, "spark", qualified(call.argument(1, "table")))
        is_option = name == "option" and constant(call.argument(0)) in ("dbtable", "table")
        tables = qualified(call.argument(1) if is_option else call.keywords.get("dbtable", ()))
        end = next((each for each in self.chain(call.node) if last_name(each) == "load"), None)
        return FrameLoad(call, end, "spark", tables) if tables and end else None

    def of_model(self, call: Call) -> FrameLoad:
        """The load for `dbt.ref` or `dbt.source`, in the warehouse's own library."""
        library = "pandas" if "bigframes" in self._syntax.source else _BY_DIALECT.get(self._dialect)
        return self._converted(FrameLoad(call, call.node, library or self._session("")))

    def of_query(self, call: Call) -> FrameLoad | None:
        """The load, if the call makes a frame of a query's result."""
        if call.name in _QUERY_READERS:
            return FrameLoad(call, call.node, _QUERY_READERS[call.name])
        if call.name == "sql" and "spark" in self._syntax.code(call.node.func).lower():
            return FrameLoad(call, call.node, "spark")
        load = self._converted(FrameLoad(call, call.node, None))
        return load if load.library else None

    def chain(self, node: cst.CSTNode) -> Iterator[cst.Call]:
        """The method calls that follow an expression."""
        parents = self._syntax.parents
        while isinstance(method := parents[node], cst.Attribute):
            call = parents[method]
            if not isinstance(call, cst.Call):
                return
            yield call
            node = call

    def _session(self, receiver: str) -> Library | None:
        if "spark" in receiver.lower():
            return "spark"
        # Other libraries have a `table` method too, whose result is no frame.
        if receiver and not _SESSION.fullmatch(receiver):
            return None
        return next((kind for word, kind in _BY_IMPORT.items() if word in self._imports), None)

    def _converted(self, load: FrameLoad) -> FrameLoad:
        following = next(self.chain(load.node), None)
        # Snowflake's driver gives pandas the names in capitals, whatever the code says.
        keeps_case = load.library == "duckdb" or (not load.library and self._dialect != "snowflake")
        if following and keeps_case and last_name(following) in CONVERSIONS:
            return replace(load, node=following, library=CONVERSIONS[last_name(following)])
        return load


def qualified(tables: Values, schemas: Values = ()) -> tuple[str, ...]:
    """The dotted names that the values can make. A query is not one."""
    names = [each.string for each in tables if isinstance(each, Text)]
    prefixes = [f"{each.string}." for each in schemas if isinstance(each, Text)] or [""]
    return tuple(p + name for p in prefixes for name in names if name and len(name.split()) == 1)


class TableShadowing:
    """Tells where a variable or a registered view hides the table."""

    def __init__(self, module: Interpreter, table: str) -> None:
        self._module = module
        self._syntax = module.syntax
        self._table = table
        self._unqualified = re.compile(rf"\b(from|join)\s+{re.escape(table)}\b(?!\.)", re.I)

    def hides_table_from(self, call: Call) -> bool:
        """Whether the call's query can only mean the variable."""
        qualified = re.compile(rf"\.\W?{re.escape(self._table)}\b", re.I)
        return (
            self._scans_variable(call)
            and not _OPENS_A_DATABASE.search(self._syntax.source)
            and not qualified.search(constant(call.argument(0)) or "")
        )

    def ambiguous_calls(self) -> list[Call]:
        """The calls that leave it unclear whether a query means the table or a frame."""
        return [
            call
            for call in self._module.trace.calls
            if self._registers(call)
            or (self._scans_variable(call) and not self.hides_table_from(call))
        ]

    def _registers(self, call: Call) -> bool:
        name = (constant(call.argument(0)) or "").lower()
        return bool(_REGISTERS_A_VIEW.fullmatch(call.name) and name == self._table) and any(
            self._unqualified.search(use.text.string) for use in self._module.trace.uses if use.call
        )

    def _scans_variable(self, call: Call) -> bool:
        syntax = self._syntax
        if not _SCANS_VARIABLES.fullmatch(syntax.code(call.node.func)):
            return False
        holders = (syntax.parents[name] for name in syntax.names.get(self._table, ()))
        is_bound = any(
            syntax.span(syntax.parents[each] if isinstance(each, cst.AssignTarget) else each)[1]
            < syntax.start(call.node)
            for each in holders
            if isinstance(each, cst.AssignTarget | cst.Param)
        )
        return is_bound and bool(self._unqualified.search(constant(call.argument(0)) or ""))
