"""Applies `extends` and refinements, so that a view or an explore is seen as Looker sees it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod

from tidegate.code.lookml.syntax import Node

_MAX_GENERATIONS = 40
_MAX_ANCESTRIES = 64
_SOURCES = ("sql_table_name", "derived_table")


@dataclass
class Block:
    """A block with its layers merged. Later layers win, parameter by parameter."""

    layers: list[Node] = field(default_factory=list)
    parameters: dict[str, Node] = field(default_factory=dict)
    parts: dict[tuple[str, str], "Block"] = field(default_factory=dict)
    sql: list[Node] = field(default_factory=list)
    """The SQL parameters in force, and those that one of them takes in with `${EXTENDED}`."""

    def value(self, key: str) -> str:
        return self.parameters[key].value.strip() if key in self.parameters else ""

    def add(self, layer: Node) -> None:
        self.layers.append(layer)
        for child in layer.children:
            if child.key in _SOURCES:
                self.parameters["source"] = child
            if child.body and child.value:
                self.parts.setdefault((child.key, child.value), Block()).add(child)
                continue
            if child.is_sql and "${EXTENDED}" not in child.value:
                self.sql = [node for node in self.sql if node.key != child.key]
            self.sql += [node for node in (child, *child.descendants()) if node.is_sql]
            self.parameters[child.key] = child


@dataclass
class Definition:
    """One form that a view or an explore can take."""

    name: str
    origin: Node
    block: Block
    missing: Sequence[str]
    """What it extends or refines that is not among the files, or is there too many times."""
    is_final: bool
    """Whether every refinement is applied. A model may include only some of them."""


@dataclass(frozen=True)
class _Stack:
    layers: tuple[Node, ...] = ()
    missing: tuple[str, ...] = ()


class Family:
    """All the views, or all the explores."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._named: dict[str, list[Node]] = defaultdict(list)
        self._refinements: dict[Node, list[Node]] = defaultdict(list)
        self._as_parent: dict[Node, list[_Stack]] = {}
        ordered = sorted(nodes, key=lambda node: node.value.startswith("+"))
        for node in ordered:
            name = node.value.removeprefix("+")
            if name != node.value and name in self._named:
                for base in nearest(self._named[name], node):
                    self._refinements[base].append(node)
            else:
                self._named[name].append(node)

    def definitions(self) -> Iterator[Definition]:
        """A definition that only serves to be extended appears in those that extend it."""
        origins = [(name, node) for name, nodes in self._named.items() for node in nodes]
        found = []
        for name, origin in origins:
            own = [origin, *self._refinements[origin]]
            for count in range(1, len(own) + 1):
                for stack in self._stacks(own[:count], ()):
                    block = Block()
                    for layer in stack.layers:
                        block.add(layer)
                    found.append(Definition(name, origin, block, stack.missing, count == len(own)))
        for definition in found:
            is_abstract = any(child.key == "extension" for child in definition.origin.children)
            if not (is_abstract and definition.origin in self._as_parent):
                yield definition

    def _stacks(self, own: list[Node], heirs: tuple[Node, ...]) -> list[_Stack]:
        origin = own[0]
        names = [n for layer in own for c in layer.children if c.key == "extends" for n in c.items]
        choices = [self._parent(name, (*heirs, origin)) for name in names]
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

    def _parent(self, name: str, heirs: tuple[Node, ...]) -> list[_Stack]:
        candidates = [node for node in self._named.get(name, ()) if node not in heirs]
        if not candidates or len(heirs) > _MAX_GENERATIONS:
            return [_Stack(missing=(name,))]
        parents = nearest(candidates, heirs[-1])
        for parent in parents:
            if parent not in self._as_parent:
                self._as_parent[parent] = self._stacks([parent, *self._refinements[parent]], heirs)
        return [stack for parent in parents for stack in self._as_parent[parent]]


def nearest(candidates: Sequence[Node], user: Node) -> list[Node]:
    """Of several definitions with one name, those closest in the tree of folders."""
    if len(candidates) < 2:
        return list(candidates)
    closeness = [len(os.path.commonpath([each.location, user.location])) for each in candidates]
    return [
        each for each, near in zip(candidates, closeness, strict=True) if near == max(closeness)
    ]


def _last_of_each(layers: list[Node]) -> tuple[Node, ...]:
    return tuple(dict.fromkeys(reversed(layers)))[::-1]
