"""The relations, columns and query results that dbt hands to templates, as `ref` does."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.sandbox import RUN_VALUE, UNKNOWN
from tidegate.code.dbt.unknowns import Guess
from tidegate.core.table_name import TableName

MODEL_SCHEMA = "tidegate_model"
"""The schema in which every node is rendered, since its real one depends on the run."""
SOURCE_DATABASE = "tidegate_sources"
FUNCTION_SCHEMA = "tidegate_function"
UNKNOWN_TYPE = f"unknown /* {UNKNOWN} */"
"""The type of a column that only the warehouse knows. It parses in every dialect."""
_INTEGER, _FLOAT, _DECIMAL = r"int(eger|\d*)$", "float|double|real", "numeric|decimal|number"


@dataclass(frozen=True, repr=False)
class DbtRelation(Mapping[str, Any]):
    """dbt's Relation. It is a mapping, since dbt_utils recognises one by its `metadata` entry."""

    database: str | None = None
    schema: str | None = None
    identifier: str | None = None
    quote_mark: str = '"'
    is_target: bool = False
    """Whether this is the table that the caller of the rendering asks about."""
    doubt: str = ""
    """Why it may, after all, be another table of the same name."""
    node: str = ""
    """The model or seed that builds it."""

    type = "table"
    is_table = can_be_renamed = can_be_replaced = True
    is_view = is_cte = is_materialized_view = is_dynamic_table = is_iceberg_format = False
    is_pointer = is_function = is_delta = False

    @property
    def name(self) -> str | None:
        return self.identifier

    table = name

    @property
    def project(self) -> str | None:
        return self.database

    @property
    def dataset(self) -> str | None:
        return self.schema

    @property
    def path(self) -> dict[str, str | None]:
        """Its three parts by name."""
        return {"database": self.database, "schema": self.schema, "identifier": self.identifier}

    def __getitem__(self, key: str) -> Any:
        return {"metadata": {"type": "Relation"}}[key]

    def __iter__(self) -> Iterator[str]:
        return iter(["metadata"])

    def __len__(self) -> int:
        return 1

    @property
    def dotted(self) -> str:
        """The name without quotes."""
        return ".".join(self._parts)

    @property
    def _parts(self) -> list[str]:
        return [str(part) for part in (self.database, self.schema, self.identifier) if part]

    def render(self) -> str:
        """The name as SQL, with quotes only where a part needs them."""
        mark = self.quote_mark
        return ".".join(
            part if re.fullmatch(r"[^\W\d]\w*", part) else f"{mark}{part}{mark}"
            for part in self._parts
        )

    __repr__ = render_limited = render_event_time_filtered = render

    def include(self, **parts: bool | None) -> Self:
        """Leave out the parts that are given as False. A source or a node stays recognisable."""
        left_out: dict[str, Any] = {part: None for part, kept in parts.items() if kept is False}
        is_made_up = self.database == SOURCE_DATABASE or self.schema == MODEL_SCHEMA
        if is_made_up and left_out.keys() == {"database"}:
            return self
        return replace(self, **left_out)

    def without_identifier(self) -> Self:
        """Its schema."""
        return self.replace_path(identifier=None)

    def quote(self, *_: bool, **__: bool) -> Self:
        """Accept dbt's quoting policy, which changes nothing here."""
        return self

    def quoted(self, identifier: str) -> str:
        """A name in the warehouse's quotes."""
        return f"{self.quote_mark}{identifier}{self.quote_mark}"

    def replace_path(self, **parts: Any) -> Self:
        """Replace some parts. Another schema or name makes it another table.

        Another database does not: projects switch that between environments.
        """
        own = {"schema": self.schema, "identifier": self.identifier}
        changed = {part: parts[part] for part in own if parts.get(part, own[part]) != own[part]}
        return replace(self, **changed, is_target=False, node="") if changed else self

    def incorporate(self, path: dict[str, Any] | None = None, **_: object) -> Self:
        """Like `replace_path`, with the parts in a dict."""
        return self.replace_path(**path or {})

    def information_schema(self, view_name: str | None = None) -> "DbtRelation":
        """The catalog that lists it, or one view of that."""
        return DbtRelation(self.database, "information_schema", view_name, self.quote_mark)

    information_schema_only = information_schema

    def matches(self, database: Any = None, schema: Any = None, identifier: Any = None) -> bool:
        """Whether it has the given schema and name."""
        pairs = ((schema, self.schema), (identifier, self.identifier))
        return all(str(given).lower() == str(own).lower() for given, own in pairs if given)


@dataclass(frozen=True)
class DbtColumn:
    """dbt's Column, with the methods that macros use to tell types apart."""

    name: str
    dtype: str = "text"
    quote_mark: str = '"'

    char_size = numeric_precision = numeric_scale = comment = None
    mode = "NULLABLE"
    fields = ()

    @property
    def column(self) -> str:
        return self.name

    @property
    def data_type(self) -> str:
        return self.dtype

    @property
    def quoted(self) -> str:
        return f"{self.quote_mark}{self.name}{self.quote_mark}"

    def is_string(self) -> bool | Guess:
        return self._has_type("char|text|string")

    def is_integer(self) -> bool | Guess:
        return self._has_type(_INTEGER)

    def is_float(self) -> bool | Guess:
        return self._has_type(_FLOAT)

    def is_numeric(self) -> bool | Guess:
        return self._has_type(_DECIMAL)

    def is_number(self) -> bool | Guess:
        return self._has_type(f"{_INTEGER}|{_FLOAT}|{_DECIMAL}")

    def _has_type(self, pattern: str) -> bool | Guess:
        if self.dtype == UNKNOWN_TYPE:
            return Guess(False, UNKNOWN)
        return bool(re.search(pattern, self.dtype, re.I))

    def string_size(self) -> int:
        return 256

    def can_expand_to(self, other: "DbtColumn") -> bool:
        return False

    def literal(self, value: object) -> str:
        return f"cast({value} as {self.dtype})"

    def flatten(self) -> list[Self]:
        """The column with its nested fields, of which none are known."""
        return [self]


class Values(tuple[Any, ...]):
    """Part of a query's result. It has one item, so that a loop runs once, under any index."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        return self if isinstance(key, slice) else super().__getitem__(0)

    def get(self, key: object, default: object = None) -> Any:
        return self[key]

    def keys(self) -> "Values":
        return Values([RUN_VALUE])

    def values(self) -> Self:
        return self

    values_distinct = values_without_nulls = values_sorted = values

    def items(self) -> list[tuple[str, Any]]:
        return [(RUN_VALUE, self[0])]

    def dict(self) -> dict[str, Any]:
        return dict(self.items())


class QueryResult:
    """agate's Table, with placeholders for what the warehouse would have answered."""

    column_names = column_types = Values([RUN_VALUE])
    rows = columns = Values([column_names])

    def __getitem__(self, key: object) -> Any:
        return self.rows[key]

    def __iter__(self) -> Iterator[Values]:
        return iter(self.rows)

    def __len__(self) -> int:
        return 1

    def select(self, *_: Any, **__: Any) -> Self:
        return self

    exclude = where = order_by = limit = distinct = rename = compute = select

    def aggregate(self, *_: Any, **__: Any) -> str:
        return RUN_VALUE

    def print_table(self, *_: Any, **__: Any) -> str:
        return ""

    print_csv = print_json = print_structure = print_table


class Resolver:
    """Renders each relation under its name in dbt, which survives a move of its table."""

    def __init__(self, manifest: Manifest, database: str = "") -> None:
        self.manifest = manifest
        self.database = database or UNKNOWN
        self._sources_called: dict[TableName, tuple[str, str]] = {}

    def call_source(self, source_name: str, table_name: str) -> DbtRelation:
        """`source` as a template calls it: the relation is remembered for `source_behind`."""
        relation = self.source(source_name, table_name)
        if UNKNOWN not in relation.dotted:  # or several sources could share the name
            name = TableName.parse(str(relation)).folded()
            self._sources_called[name] = str(source_name), str(table_name)
        return relation

    def source_behind(self, dotted: str) -> tuple[str, str] | None:
        """The source whose relation a template has rendered as `dotted`, if there is one."""
        return self._sources_called.get(TableName.parse(dotted).folded())

    def source(self, source_name: str, table_name: str) -> DbtRelation:
        return DbtRelation(
            SOURCE_DATABASE, str(source_name), str(table_name), self.manifest.quote_mark
        )

    def ref(self, *names: str, v: object = None, version: object = None) -> DbtRelation:
        name = self.manifest.node_name(str(names[-1]), v or version)
        if len(names) > 1 and all(names[0] != each.name for each in self.manifest.project.packages):
            return self._of_another_project(str(names[0]), name)
        return self._referenced(name)

    def function(self, *names: str) -> DbtRelation:
        """dbt's `function`: the name by which SQL calls a function of the project."""
        return DbtRelation(None, FUNCTION_SCHEMA, str(names[-1]), self.manifest.quote_mark)

    def at(self, database: Any = None, schema: Any = None, identifier: Any = None) -> DbtRelation:
        """The relation that a template names by its parts."""
        return self._relation(str(schema), str(identifier))

    def built_by(self, name: str) -> DbtRelation:
        """The relation that a node builds: its `this`."""
        return replace(self._relation(MODEL_SCHEMA, name), node=name)

    def node_behind(self, dotted: str) -> str | None:
        """The name of the node whose relation is rendered as `dotted`, if there is one."""
        *_, schema, name = ("", *TableName.parse(dotted).folded())
        return self._nodes_by_identifier.get(name) if schema == MODEL_SCHEMA else None

    @cached_property
    def _nodes_by_identifier(self) -> dict[str, str]:
        names = self.manifest.nodes
        return {str(self._relation(MODEL_SCHEMA, name).name).lower(): name for name in names}

    def _referenced(self, name: str) -> DbtRelation:
        return self.built_by(name)

    def _of_another_project(self, project: str, name: str) -> DbtRelation:
        """Only its name is known here, as in dbt Mesh or before `dbt deps`."""
        return self._relation(f"tidegate_{project}", name)

    def _relation(self, schema: str, identifier: str) -> DbtRelation:
        return DbtRelation(None, schema, identifier, self.manifest.quote_mark)
