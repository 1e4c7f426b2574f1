"""The relations, columns and query results that dbt hands to templates, as `ref` does."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.core.table_name import TableName

MODEL_SCHEMA = "tidegate_model"
"""The schema in which every node is rendered, since its real one depends on the run."""
SOURCE_DATABASE = "tidegate_sources"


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
    is_table = True
    is_view = is_cte = False

    @property
    def name(self) -> str | None:
        return self.identifier

    table = name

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

    __repr__ = render

    def include(self, **parts: bool) -> Self:
        """Leave out the parts that are given as False."""
        left_out: dict[str, Any] = {part: None for part, kept in parts.items() if not kept}
        return replace(self, **left_out)

    def quote(self, **_: bool) -> Self:
        """Accept dbt's quoting policy, which changes nothing here."""
        return self

    def incorporate(self, path: dict[str, Any] | None = None, **_: object) -> Self:
        """Replace some parts, which makes it another table."""
        return replace(self, **path, is_target=False, node="") if path else self


@dataclass(frozen=True)
class DbtColumn:
    """dbt's Column, with the methods that macros use to tell types apart."""

    name: str
    dtype: str = "text"
    quote_mark: str = '"'

    char_size = numeric_precision = numeric_scale = None

    @property
    def column(self) -> str:
        return self.name

    @property
    def data_type(self) -> str:
        return self.dtype

    @property
    def quoted(self) -> str:
        return f"{self.quote_mark}{self.name}{self.quote_mark}"

    def is_string(self) -> bool:
        return bool(re.search("char|text|string", self.dtype, re.I))

    def is_integer(self) -> bool:
        return bool(re.search(r"int(eger|\d*)$", self.dtype, re.I))

    def is_float(self) -> bool:
        return bool(re.search("float|double|real", self.dtype, re.I))

    def is_numeric(self) -> bool:
        return bool(re.search("numeric|decimal|number", self.dtype, re.I))

    def is_number(self) -> bool:
        return self.is_integer() or self.is_float() or self.is_numeric()

    def string_size(self) -> int:
        return 256


class Cells:
    """A row or a column of a result. It has one placeholder, so that a loop over it runs once."""

    def __getitem__(self, key: object) -> str:
        return UNKNOWN

    def __iter__(self) -> Any:
        return iter(self.values())

    def __len__(self) -> int:
        return 1

    def values(self) -> tuple[Any, ...]:
        return (UNKNOWN,)


class QueryResult(Cells):
    """A query's result, with placeholders for what the warehouse would have answered."""

    column_names = (UNKNOWN,)

    def __getitem__(self, key: object) -> Any:
        return Cells()

    def values(self) -> tuple[Any, ...]:
        return (Cells(),)

    @property
    def rows(self) -> Self:
        return self

    columns = rows


class Resolver:
    """Renders each relation under its name in dbt, which survives a move of its table."""

    def __init__(self, manifest: Manifest, database: str = "") -> None:
        self.manifest = manifest
        self.database = database or UNKNOWN

    def source(self, source_name: str, table_name: str) -> DbtRelation:
        return DbtRelation(
            SOURCE_DATABASE, str(source_name), str(table_name), self.manifest.quote_mark
        )

    def ref(self, *names: str, v: object = None, version: object = None) -> DbtRelation:
        name = self.manifest.node_name(str(names[-1]), v or version)
        if len(names) > 1 and all(names[0] != each.name for each in self.manifest.project.packages):
            return self._of_another_project(str(names[0]), name)
        return self._referenced(name)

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
