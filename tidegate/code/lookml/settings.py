"""Finds, for each piece of SQL, every setting in which Looker runs it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from tidegate.code.lookml.inheritance import Block, Definition
from tidegate.code.lookml.project import LookmlProject, Source
from tidegate.code.lookml.syntax import Node

Role = Literal["statement", "table", "value", "filter", "having", "condition", "join"]
Aliases = Mapping[str, set[Source]]

_ROLES: dict[str, Role] = {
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
_ROLES_OF_SQL: dict[str, Role] = {"view": "statement", "filter": "filter", "join": "join"}
_COMPUTED_TYPES = ("count", "distance", "duration", "location")
_REPLACES_SQL = ("sql", "case", "expression")


@dataclass(frozen=True)
class Setting:
    role: Role
    owner: str = ""
    """The view or the explore, for messages."""
    own: Source = "other"
    """The table of `${TABLE}` and of bare names."""
    own_alias: str = ""
    """What that table is called, where `${TABLE}` cannot be written."""
    explores: tuple[Aliases, ...] = ()


class Settings:
    def __init__(self, project: LookmlProject) -> None:
        self._project = project
        self._found: dict[Node, list[Setting]] = defaultdict(list)
        self._explores_of: dict[Node, list[Aliases]] = defaultdict(list)
        self._redirected: dict[Node, set[Source]] = defaultdict(set)
        self.readers: list[Definition] = []
        """The views of the changed table."""
        for explore in project.explores:
            self._add_explore(explore)
        for view in project.views:
            self._add_view(view)

    def of(self, node: Node) -> list[Setting]:
        """For SQL, or for a field that has none and so reads the column of its own name."""
        if node.is_sql and _ROLES.get(node.key) in ("statement", "table"):
            return [Setting(_ROLES[node.key])]
        return self._found.get(node, [])

    def _add_view(self, view: Definition) -> None:
        sources = self._project.sources(view) | self._redirected[view.origin]
        # With one model, a refinement is in force wherever the view is.
        if not view.is_final and len(self._project.top_level["connection"]) < 2:
            sources &= {"changed"}
        if "changed" in sources:
            self.readers.append(view)
        explores = tuple(self._explores_of[view.origin])
        blocks = [("view", view.block), *((key, b) for (key, _), b in view.block.parts.items())]
        for kind, block in blocks:
            implicit = [block.layers[0]] if _reads_its_name(kind, block) else []
            for node in (*block.sql, *implicit):
                self._found[node] += [
                    Setting(_role(kind, node), f"view {view.name}", source, explores=explores)
                    for source in sorted(sources)
                ]

    def _add_explore(self, explore: Definition) -> None:
        base = explore.block.value("view_name") or explore.name
        joins = {name: b for (key, name), b in explore.block.parts.items() if key == "join"}
        aliases: dict[str, set[Source]] = {}
        for alias, block in {base: explore.block, **joins}.items():
            aliases[alias.lower()] = set(self._join(alias, block, aliases))
        for alias, block in ((base, explore.block), *joins.items()):
            # The base view is in every query, so a bare name that it has can only be its own.
            holder = base if "changed" in aliases[base.lower()] else alias
            kind = "explore" if block is explore.block else "join"
            for node in block.sql:
                self._found[node] += [
                    Setting(_role(kind, node), f"explore {explore.name}", own, holder, (aliases,))
                    for own in sorted(aliases[holder.lower()])
                ]

    def _join(self, alias: str, block: Block, aliases: Aliases) -> Iterator[Source]:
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
            yield "unknown"


def _role(kind: str, node: Node) -> Role:
    return _ROLES.get(node.key) or _ROLES_OF_SQL.get(kind, "value")


def _reads_its_name(kind: str, field: Block) -> bool:
    if kind not in ("dimension", "dimension_group", "measure"):
        return False
    field_type = field.value("type") or ("count" if kind == "measure" else "string")
    is_computed = field_type in _COMPUTED_TYPES or field_type.startswith("duration_")
    return not is_computed and not any(key in field.parameters for key in _REPLACES_SQL)
