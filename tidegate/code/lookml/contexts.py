"""Finds every context in which Looker runs a piece of SQL, and builds a whole query for each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Literal

from tidegate.code.lookml.project import LookmlDefinition, LookmlProject, MergedBlock, Source
from tidegate.code.lookml.syntax import TABLE, UNKNOWN, LookmlNode

SqlRole = Literal["statement", "table", "value", "filter", "having", "condition", "join"]
Aliases = Mapping[str, set[Source]]
_ROLES: dict[str, SqlRole] = {
    "sql_table_name": "table",
    "sql_on": "condition",
    "sql_foreign_key": "condition",
    "sql_where": "filter",
    "sql_always_where": "filter",
    "sql_always_having": "having",
    "sql_create": "statement",
    "sql_step": "statement",
    "sql_trigger": "statement",
    "sql_trigger_value": "statement",
    "sql_preamble": "statement",
}
_ROLES_OF_SQL: dict[str, SqlRole] = {"view": "statement", "filter": "filter", "join": "join"}
_COMPUTED_TYPES = ("count", "distance", "duration", "location")
_REPLACES_SQL = ("sql", "case", "expression")
# `looker_joined` has unknown columns. It makes the SQL patcher qualify the names that it writes,
# since any view may be joined to this one.
_QUERIES: dict[SqlRole, str] = {
    "statement": "{sql}",
    "table": "select * from {sql}",
    "value": "select ({sql}\n) as looker_value from {tables}, looker_joined",
    "filter": "select 1 from {tables}, looker_joined where ({sql}\n)",
    "having": "select count(*) from {tables}, looker_joined having ({sql}\n)",
    "condition": "select 1 from {tables} join looker_joined on ({sql}\n)",
    "join": "select 1 from {tables} cross join looker_joined {sql}",
}
_QUALIFIER = re.compile(r"""(?<![\w.])(["`\[]?(\w+)["`\]]?)\s*\.""")


@dataclass(frozen=True)
class SqlContext:
    """One place where Looker runs a piece of SQL: the clause, and the tables in reach."""

    role: SqlRole
    owner: str = ""
    """The view or the explore, for messages."""
    own: Source = "other"
    """The table of `${TABLE}` and of bare names."""
    own_alias: str = ""
    """What that table is called, where `${TABLE}` cannot be written."""
    explores: tuple[Aliases, ...] = ()


@dataclass(frozen=True)
class EnclosingQuery:
    """What goes before and after a fragment to make it a query like Looker's."""

    before: str
    after: str
    is_guess: bool
    """Whether a table that cannot be told was taken to be the target."""
    owner: str
    is_untied: bool = False
    """Whether it is a guess that nothing speaks for."""

    def around(self, sql: str) -> str:
        return f"{self.before}{sql}{self.after}"


class SqlContexts:
    """The contexts of all the SQL in a project."""

    def __init__(self, project: LookmlProject) -> None:
        self._project = project
        self._found: dict[LookmlNode, list[SqlContext]] = defaultdict(list)
        self._explores_of: dict[LookmlNode, list[Aliases]] = defaultdict(list)
        self._redirected: dict[LookmlNode, set[Source]] = defaultdict(set)
        self.readers: list[LookmlDefinition] = []
        """The views of the target."""
        for explore in project.explores:
            self._add_explore(explore)
        for view in project.views:
            self._add_view(view)

    def of(self, node: LookmlNode) -> list[SqlContext]:
        """The contexts of a SQL parameter, or of a field that reads the column of its name."""
        if node.is_sql and _ROLES.get(node.key) in ("statement", "table"):
            return [SqlContext(_ROLES[node.key])]
        return self._found.get(node, [])

    def _add_view(self, view: LookmlDefinition) -> None:
        sources = self._project.sources(view) | self._redirected[view.origin]
        # With one model, a refinement is in force wherever the view is.
        if not view.is_final and len(self._project.top_level["connection"]) < 2:
            sources &= {"target"}
        if "target" in sources:
            self.readers.append(view)
        explores = tuple(self._explores_of[view.origin])
        blocks = [("view", view.block), *((key, b) for (key, _), b in view.block.parts.items())]
        for kind, block in blocks:
            implicit = [block.layers[0]] if _reads_its_name(kind, block) else []
            for node in (*block.sql, *implicit):
                self._found[node] += [
                    SqlContext(_role(kind, node), f"view {view.name}", source, explores=explores)
                    for source in sorted(sources)
                ]

    def _add_explore(self, explore: LookmlDefinition) -> None:
        owner = f"explore {explore.name}"
        base = explore.block.value("view_name") or explore.name
        joins = {name: b for (key, name), b in explore.block.parts.items() if key == "join"}
        aliases: dict[str, set[Source]] = {}
        for alias, block in {base: explore.block, **joins}.items():
            aliases[alias.lower()] = set(self._join(alias, block, aliases))
        for alias, block in ((base, explore.block), *joins.items()):
            # The base view is in every query, so a bare name that it has can only be its own.
            holder = base if "target" in aliases[base.lower()] else alias
            kind = "explore" if block is explore.block else "join"
            for node in block.sql:
                self._found[node] += [
                    SqlContext(_role(kind, node), owner, own, holder, (aliases,))
                    for own in sorted(aliases[holder.lower()])
                ]

    def _join(self, alias: str, block: MergedBlock, aliases: Aliases) -> Iterator[Source]:
        views = self._project.views_called(block.value("from") or alias, block.layers[-1])
        table = block.parameters.get("sql_table_name")
        for view in views:
            self._explores_of[view.origin].append(aliases)
            if table:
                self._redirected[view.origin] |= self._project.sources_named_by(table)
        if table:
            yield from self._project.sources_named_by(table)
        elif views:
            yield from (source for view in views for source in self._project.sources(view))
        else:
            yield self._project.source_of(UNKNOWN, block.value("from") or alias)


def enclosing_queries(
    sql: str, context: SqlContext, node: LookmlNode, project: LookmlProject, table: str
) -> Iterator[EnclosingQuery]:
    """One query for each choice of tables behind the fragment's aliases.

    `table` is the target's name as SQL.
    """
    spellings = {found[2].lower(): found[1] for found in _QUALIFIER.finditer(sql)}
    own_alias = spellings.pop(context.own_alias.lower(), context.own_alias) or TABLE
    choices: dict[str, list[Source]] = {own_alias: [context.own]}
    if context.role not in ("statement", "table"):
        for name, spelling in spellings.items():
            sources = _sources_of(name, context, node, project)
            if sources - {"other"}:
                choices[spelling] = sorted(sources)
        if TABLE in spellings and context.own_alias:
            choices[TABLE] = ["unknown"]
    before, after = _QUERIES[context.role].split("{sql}")
    if context.role == "statement" and sql.lstrip().startswith(","):
        # It continues the WITH clause in which Looker puts the derived tables that it reads.
        before = "with looker_earlier as (select 1)"
    for choice in choices.values():
        if "untied" in choice and "other" not in choice:
            choice.append("other")  # the likelier reading, which the edits are made for
    for sources_in_order in product(*choices.values()):
        tables = " cross join ".join(
            f"{'looker_other' if source == 'other' else table} as {alias}"
            for alias, source in zip(choices, sources_in_order, strict=True)
        )
        yield EnclosingQuery(
            before.replace("{tables}", tables),
            after.replace("{tables}", tables),
            "unknown" in sources_in_order or "untied" in sources_in_order,
            context.owner,
            is_untied="untied" in sources_in_order,
        )


def _role(kind: str, node: LookmlNode) -> SqlRole:
    return _ROLES.get(node.key) or _ROLES_OF_SQL.get(kind, "value")


def _reads_its_name(kind: str, field: MergedBlock) -> bool:
    if kind not in ("dimension", "dimension_group", "measure"):
        return False
    field_type = field.value("type") or ("count" if kind == "measure" else "string")
    is_computed = field_type in _COMPUTED_TYPES or field_type.startswith("duration_")
    return not is_computed and not any(key in field.parameters for key in _REPLACES_SQL)


def _sources_of(
    alias: str, context: SqlContext, node: LookmlNode, project: LookmlProject
) -> set[Source]:
    sources = {source for aliases in context.explores for source in aliases.get(alias, ())}
    if sources or context.own_alias:
        return sources
    return {
        source for view in project.views_called(alias, node) for source in project.sources(view)
    }
