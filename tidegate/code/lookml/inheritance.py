"""Applies `extends` and refinements, so that a view or an explore is seen as Looker sees it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod

from tidegate.code.lookml.syntax import LookmlNode

_MAX_GENERATIONS = 40
_MAX_ANCESTRIES = 64
_SOURCES = ("sql_table_name", "derived_table")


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


def _last_of_each(layers: list[LookmlNode]) -> tuple[LookmlNode, ...]:
    return tuple(dict.fromkeys(reversed(layers)))[::-1]
