"""The tables that the base, or the branch, defines."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from sqlglot import exp

from tidegate.checking.shapes import Shape
from tidegate.code.dbt.resolver import MODEL_SCHEMA, SOURCE_DATABASE
from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.sources import table_path
from tidegate.core.table_name import TableName

Key = tuple[str, ...]
"""The lower-case parts of the name by which SQL reads a table."""


@dataclass(frozen=True)
class Query:
    """One parsed query of a definition."""

    tree: exp.Expr
    rules: Rules
    locate: Callable[[int], int]
    """From an offset in the SQL to one in the file."""
    is_output: bool = True
    """False for one that a macro runs on the side."""


@dataclass(frozen=True)
class Body:
    """What a definition's code says about its table: its queries, or its listed columns."""

    queries: tuple[Query, ...] = ()
    declared: Shape | None = None
    """For a table whose columns are listed, not computed."""
    doubt: Problem | None = None
    """Why its output cannot be worked out."""
    hidden: str = ""
    """A term for the code that bears on the output and is not in the queries."""
    opaque_reads: tuple[Key, ...] = ()
    """Tables that it reads in ways that are not followed."""
    disabled: bool = False

    @cached_property
    def reads(self) -> list[Key]:
        """The tables that it may read."""
        found = list(self.opaque_reads)
        for query in self.queries:
            tables = query.tree.find_all(exp.Table)
            found += [
                table_path(each).folded() for each in tables if not _is_cte(each, query.rules)
            ]
        return [key for key in dict.fromkeys(found) if key]

    @property
    def code(self) -> object:
        """A value that is equal for two bodies that differ only in layout and comments."""
        return [query.tree for query in self.queries], self.hidden


@dataclass
class Definition:
    """A model, seed, source, test or DDL table, whose body is read only when it is needed."""

    key: Key
    kind: Literal["model", "seed", "source", "test", "ddl"]
    location: Path
    text: str
    table: Callable[[], str]
    """Its name in the warehouse, as far as the code shows it."""
    read: Callable[[], Body]
    identity: object = None
    """Differs between the two sides if the diff may have edited it."""
    words: str = ""
    """The code in which it names other tables."""
    home: Callable[[], object] = str
    """A term for the database and schema that it is built in; None if it is not built."""

    @cached_property
    def body(self) -> Body:
        """What its code says."""
        return self.read()


class Definitions:
    """All the definitions of the base, or of the branch."""

    def __init__(self, definitions: Iterable[Definition]) -> None:
        self.definitions: Mapping[Key, Definition] = {each.key: each for each in definitions}
        self._by_name: dict[str, list[Definition]] = defaultdict(list)
        for each in self.definitions.values():
            if each.kind != "test":
                self._by_name[each.key[-1]].append(each)

    def resolve(self, name: Key) -> Key | None:
        """Find the definition of a table that SQL names.

        A source stands for the seed or the DDL that makes its table, if there is one.
        """
        exact = self.definitions.get(name)
        if exact and exact.kind == "source":
            stored = self._stored(TableName.parse(exact.table()).folded(), ("ddl", "seed"))
            return stored or name
        if exact or MODEL_SCHEMA in name or SOURCE_DATABASE in name:
            return name if exact else None
        return self._stored(name, ("ddl", "source", "seed", "model"))

    def _stored(self, name: Key, kinds: Iterable[str]) -> Key | None:
        for kind in kinds:
            for each in self._by_name.get(name[-1], ()):
                if each.kind == kind and TableName.parse(each.table()).matches(name):
                    return each.key
        return None


def _is_cte(table: exp.Table, rules: Rules) -> bool:
    """Whether a CTE of the table's name is in sight. Inside a CTE, only the earlier ones are."""
    name = table.name.lower()
    node: exp.Expr = table
    while (parent := node.parent) and not table.db:
        if isinstance(parent, exp.With) and isinstance(node, exp.CTE):
            in_sight = parent.expressions[: node.index]
            if (parent.recursive or rules.implies_recursive) and _follows_anchor(table, node):
                in_sight.append(node)
        else:
            clause = parent.args.get("with_")
            in_sight = clause.expressions if clause and clause is not node else []
        if any(cte.alias.lower() == name for cte in in_sight):
            return True
        node = parent
    return False


def _follows_anchor(table: exp.Table, cte: exp.CTE) -> bool:
    """Whether the table is read after the first query of a CTE's UNION, where it can recur."""
    anchor = cte.this.unnest()
    while isinstance(anchor, exp.SetOperation):
        anchor = anchor.this
    return all(each is not table for each in anchor.find_all(exp.Table))
