"""The objects that dbt hands to templates: relations, columns and query results."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from tidegate.code.dbt.sandbox import UNKNOWN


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

    def __repr__(self) -> str:
        return self.render()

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
