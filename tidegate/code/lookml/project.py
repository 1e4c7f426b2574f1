"""What a set of LookML files define: constants, views and the tables behind them.

`extends` and refinements are applied, so that a view or an explore is seen as Looker sees it.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Literal

from tidegate.code.lookml.syntax import TABLE, UNKNOWN, LookmlNode, render
from tidegate.code.problems import Unparsable
from tidegate.core.table_name import TableName

_MAX_GENERATIONS = 40
_MAX_ANCESTRIES = 64
_SOURCES = ("sql_table_name", "derived_table")
Source = Literal["target", "other", "unknown", "untied"]
"""Which table a view reads. The last two cannot be told; only `unknown` points to the target."""

PARAMETER = re.compile(r"parameter\s+(?:\w+\.)?(\w+)|(\w+)\._parameter_value")
_DERIVED = "looker_derived"
_MAX_INDIRECTION = 10
_MAX_CONSTANT_LENGTH = 100_000
_COMMENT = re.compile(r"--[^\r\n]*|/\*.*?\*/", re.S)
_NAME = re.compile(r'(?:"[^"]*"|`[^`]*`|\[[^\]]*\]|[\w$*.:-])+')


@dataclass
class MergedBlock:
    """A block with its layers merged. Later layers win, parameter by parameter."""

    layers: list[LookmlNode] = field(default_factory=list)
    parameters: dict[str, LookmlNode] = field(default_factory=dict)
    parts: dict[tuple[str, str], "MergedBlock"] = field(default_factory=dict)
    sql: list[LookmlNode] = field(default_factory=list)
    """The SQL parameters in force, and those that one of them takes in with `${EXTENDED}`."""

    def value(self, key: str) -> str:
        """A parameter's value; empty if it is not set."""
        return self.parameters[key].value.strip() if key in self.parameters else ""

    def add(self, layer: LookmlNode) -> None:
        """Lay a declaration over the earlier ones."""
        self.layers.append(layer)
        for child in layer.children:
            if child.key in _SOURCES:
                self.parameters["source"] = child
            if child.body and child.value:
                self.parts.setdefault((child.key, child.value), MergedBlock()).add(child)
                continue
            if child.is_sql and "${EXTENDED}" not in child.value:
                self.sql = [node for node in self.sql if node.key != child.key]
            self.sql += [node for node in (child, *child.descendants()) if node.is_sql]
            self.parameters[child.key] = child


@dataclass
class LookmlDefinition:
    """One form that a view or an explore can take."""

    name: str
    origin: LookmlNode
    block: MergedBlock
    missing: Sequence[str]
    """What it extends or refines that is not among the files, or is there too many times."""
    is_final: bool
    """Whether every refinement is applied. A model may include only some of them."""


@dataclass(frozen=True)
class _Stack:
    layers: tuple[LookmlNode, ...] = ()
    missing: tuple[str, ...] = ()


class Inheritance:
    """Resolves `extends` and refinements among all the views, or all the explores."""

    def __init__(self, nodes: Iterable[LookmlNode]) -> None:
        self._named: dict[str, list[LookmlNode]] = defaultdict(list)
        self._refinements: dict[LookmlNode, list[LookmlNode]] = defaultdict(list)
        self._as_parent: dict[LookmlNode, list[_Stack]] = {}
        ordered = sorted(nodes, key=lambda node: node.value.startswith("+"))
        for node in ordered:
            name = node.value.removeprefix("+")
            if name != node.value and name in self._named:
                for base in nearest(self._named[name], node):
                    self._refinements[base].append(node)
            else:
                self._named[name].append(node)

    def definitions(self) -> Iterator[LookmlDefinition]:
        """Every form of every view or explore.

        A definition that only serves to be extended appears in those that extend it.
        """
        origins = [(name, node) for name, nodes in self._named.items() for node in nodes]
        found = []
        for name, origin in origins:
            own = [origin, *self._refinements[origin]]
            for count in range(1, len(own) + 1):
                for stack in self._stacks(own[:count], ()):
                    block = MergedBlock()
                    for layer in stack.layers:
                        block.add(layer)
                    found.append(
                        LookmlDefinition(name, origin, block, stack.missing, count == len(own))
                    )
        for definition in found:
            is_abstract = any(child.key == "extension" for child in definition.origin.children)
            if not (is_abstract and definition.origin in self._as_parent):
                yield definition

    def _stacks(self, own: list[LookmlNode], descendants: tuple[LookmlNode, ...]) -> list[_Stack]:
        origin = own[0]
        names = [n for layer in own for c in layer.children if c.key == "extends" for n in c.items]
        choices = [self._parent(name, (*descendants, origin)) for name in names]
        if prod(map(len, choices)) > _MAX_ANCESTRIES:
            choices = [[_Stack(missing=tuple(names))]]
        lacking = (origin.value[1:],) if origin.value.startswith("+") else ()
        return [
            _Stack(
                _last_of_each([*(layer for parent in parents for layer in parent.layers), *own]),
                tuple(sorted({*lacking, *(n for parent in parents for n in parent.missing)})),
            )
            for parents in product(*choices)
        ]

    def _parent(self, name: str, descendants: tuple[LookmlNode, ...]) -> list[_Stack]:
        candidates = [node for node in self._named.get(name, ()) if node not in descendants]
        if not candidates or len(descendants) > _MAX_GENERATIONS:
            return [_Stack(missing=(name,))]
        parents = nearest(candidates, descendants[-1])
        for parent in parents:
            if parent not in self._as_parent:
                self._as_parent[parent] = self._stacks(
                    [parent, *self._refinements[parent]], descendants
                )
        return [stack for parent in parents for stack in self._as_parent[parent]]


def nearest(candidates: Sequence[LookmlNode], user: LookmlNode) -> list[LookmlNode]:
    """Of several definitions with one name, those closest in the tree of folders."""
    if len(candidates) < 2:
        return list(candidates)
    closeness = [len(os.path.commonpath([each.location, user.location])) for each in candidates]
    return [
        each for each, near in zip(candidates, closeness, strict=True) if near == max(closeness)
    ]


class LookmlProject:
    """The views, explores and constants, and which views read one table, the target."""

    def __init__(
        self, roots: Sequence[LookmlNode], table: str, is_target: Callable[[str], bool]
    ) -> None:
        self._table = TableName.parse(table).folded()
        self._is_target = is_target
        self.top_level: dict[str, list[LookmlNode]] = defaultdict(list)
        for root in roots:
            for node in root.children:
                self.top_level[node.key].append(node)
        self.views = list(Inheritance(self.top_level["view"]).definitions())
        self.explores = list(Inheritance(self.top_level["explore"]).definitions())
        self._views: dict[str, list[LookmlDefinition]] = defaultdict(list)
        for view in self.views:
            self._views[view.name].append(view)
        self._constants: dict[str, list[LookmlNode]] = defaultdict(list)
        for constant in self.top_level["constant"]:
            self._constants[constant.value] += [c for c in constant.children if c.key == "value"]
        self._substitutions: dict[tuple[str, LookmlNode], str] = {}

    def views_called(self, name: str, user: LookmlNode) -> list[LookmlDefinition]:
        """The views of that name that lie nearest to `user`, with every refinement."""
        views = [view for view in self._views.get(name, ()) if view.is_final]
        origins = nearest([view.origin for view in views], user)
        return [view for view in views if view.origin in origins]

    def constants_in(self, text: str, user: LookmlNode) -> list[str]:
        """The values of the `@{constants}` that the text names."""
        names = re.findall(r"@\{\s*(\w+)\s*\}", text)
        return [c.value for name in names for c in nearest(self._constants.get(name, ()), user)]

    def parameter_values(self, name: str) -> list[str]:
        """What an unquoted Liquid parameter can write into SQL. UNKNOWN stands for anything."""
        found = [
            v.block.parts[key] for v in self.views if (key := ("parameter", name)) in v.block.parts
        ]
        values = []
        for parameter in found:
            if parameter.value("type") == "unquoted":
                nodes = [node for layer in parameter.layers for node in layer.descendants()]
                if not any(node.key == "allowed_value" for node in nodes):
                    values.append(UNKNOWN)
                values += [node.value for node in nodes if node.key in ("value", "default_value")]
        return values if found else [UNKNOWN]

    def substitute(self, reference: str, user: LookmlNode, depth: int = 0) -> str:
        """The SQL that stands for `${…}` or `@{…}`."""
        if (reference, user) not in self._substitutions:
            texts = self._meanings(reference, user, depth) if depth < _MAX_INDIRECTION else set()
            text = texts.pop() if len(texts) == 1 else UNKNOWN
            is_modest = len(text) <= _MAX_CONSTANT_LENGTH
            self._substitutions[reference, user] = text if is_modest else UNKNOWN
        return self._substitutions[reference, user]

    def sources(self, view: LookmlDefinition) -> set[Source]:
        """The tables that a view may read."""
        source = view.block.parameters.get("source")
        clues = " ".join([view.name, *view.missing, source.value if source else ""])
        return {self.source_of(name, clues) for name in self._table_names(view, 0)}

    def sources_named_by(self, sql_table_name: LookmlNode) -> set[Source]:
        names = self._names_in(sql_table_name, 0)
        return {self.source_of(name, sql_table_name.value) for name in names}

    def source_of(self, name: str, clues: str) -> Source:
        """What a table's name stands for. `clues` is the LookML that it comes from."""
        source = self._source(name)
        is_partly_spelt = re.search(r"[^\W_]", TableName.parse(name).table.replace(UNKNOWN, ""))
        if source != "unknown" or is_partly_spelt:
            return source
        parameters = (each[1] or each[2] for each in PARAMETER.finditer(clues))
        values = [value for each in parameters for value in self.parameter_values(each)]
        # A view is often called after its table: `orders_base`, or `raw_orders`.
        named = rf"(?<![^\W_]){re.escape(self._table.table)}(?![^\W_])"
        if re.search(named, " ".join([clues, *values]).replace("^_", "_"), re.I):
            return "unknown"
        return "other" if values and UNKNOWN not in values else "untied"

    def _may_be_target(self, name: str) -> bool:
        """Whether some value for the unknown parts of a table's name makes it the target."""
        pairs = zip(TableName.parse(name).folded()[::-1], self._table[::-1], strict=False)
        return all(
            re.fullmatch(".*".join(map(re.escape, part.split(UNKNOWN))), wanted)
            for part, wanted in pairs
            if part and wanted
        )

    def _meanings(self, reference: str, user: LookmlNode, depth: int) -> set[str]:
        name = reference[2:-1].strip()
        if reference.startswith("@"):
            values = self.constants_in(reference, user)
            return {text for value in values for text in self._texts(value, user, depth + 1)}
        if name == "TABLE":
            return {TABLE}
        view, _, field = name.rpartition(".")
        if field != "SQL_TABLE_NAME":
            return {"looker_field"}
        if not view:
            return {_DERIVED}
        views = self.views_called(view, user)
        names = {name for each in views for name in self._table_names(each, depth + 1)}
        is_elsewhere = names and all(self._source(name) == "other" for name in names)
        return {f"{_DERIVED}_{view}"} if is_elsewhere else names

    def _texts(self, text: str, user: LookmlNode, depth: int) -> list[str]:
        try:
            renderings = render(text, lambda reference: self.substitute(reference, user, depth))
        except Unparsable:
            return [UNKNOWN]
        return [rendering.text for rendering in renderings]

    def _table_names(self, view: LookmlDefinition, depth: int) -> set[str]:
        source = view.block.parameters.get("source")
        if source is None:
            return {UNKNOWN if view.missing else view.name}
        return {_DERIVED} if source.key == "derived_table" else self._names_in(source, depth)

    def _names_in(self, sql_table_name: LookmlNode, depth: int) -> set[str]:
        names = set()
        for text in self._texts(sql_table_name.value, sql_table_name, depth):
            code = re.sub(r"\s*\.\s*", ".", _COMMENT.sub(" ", text)).strip()
            name = _NAME.match(code)
            if re.search(r"\bselect\b", code, re.I):
                names.add(_DERIVED)
            elif code:
                names.add(name[0] if name else UNKNOWN)
        return names or {UNKNOWN}

    def _source(self, name: str) -> Source:
        if self._is_target(name.replace(":", ".")):
            return "target"
        return "unknown" if UNKNOWN in name and self._may_be_target(name) else "other"


def _last_of_each(layers: list[LookmlNode]) -> tuple[LookmlNode, ...]:
    return tuple(dict.fromkeys(reversed(layers)))[::-1]
