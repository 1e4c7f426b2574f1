"""YAML as a tree of nodes, which know where in the text they stand."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from threading import Lock
from typing import Any

import yaml
from cachetools import LRUCache, cached
from yaml import events

_CACHED_CHARACTERS = 4_000_000
_MAX_DEPTH = 200
_BOOLEANS = {"true": True, "false": False}
_NULLS = {"", "~", "null", "Null", "NULL"}


class InvalidYaml(Exception):
    """The text is not YAML. The message says why, and `offset` where."""

    def __init__(self, cause: object, mark: Any = None) -> None:
        super().__init__(f"The YAML cannot be read: {cause}.")
        self.offset: int = mark.index if mark else 0


@dataclass(eq=False, slots=True)
class Node:
    """A value in a YAML text. Each mark has an `index`, a `line` and a `column`, counted from 0."""

    value: Any
    start_mark: Any
    end_mark: Any
    anchor: str | None
    flow_style: bool = False
    is_null: bool = False


class ScalarNode(Node):
    """A node whose value is a text."""

    __slots__ = ()


class SequenceNode(Node):
    """A node whose value is a list of nodes."""

    __slots__ = ()


class MappingNode(Node):
    """A node whose value is a list of pairs of nodes."""

    __slots__ = ()


def _length(root: Node | None) -> int:
    return 1 + (span_of(root)[1] if root else 0)


@cached(LRUCache(_CACHED_CHARACTERS, _length), lock=Lock())
def compose(text: str) -> Node | None:
    """Parse YAML into nodes, which callers share and must not alter. Raises InvalidYaml."""
    try:
        return _tree(yaml.parse(text, yaml.CSafeLoader))
    except yaml.MarkedYAMLError as error:
        raise InvalidYaml(error.problem, error.problem_mark) from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise InvalidYaml("it has a character that YAML does not allow") from error


def _tree(parsed: Iterable[Any]) -> Node | None:
    """PyYAML's own composer forgets anchors, and overflows the C stack on deep nesting."""
    documents = Node([], None, None, None)
    opened: list[Node] = [documents]
    anchored: dict[str, Node] = {}
    new: Node
    for event in parsed:
        kind, node = type(event), opened[-1]
        if kind is events.ScalarEvent:
            is_null = event.value in _NULLS and not event.style
            marks = event.start_mark, event.end_mark
            node.value.append(new := ScalarNode(event.value, *marks, event.anchor, False, is_null))
        elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
            shape = MappingNode if kind is events.MappingStartEvent else SequenceNode
            new = shape([], event.start_mark, None, event.anchor, bool(event.flow_style))
            node.value.append(new)
            opened.append(new)
            if len(opened) > _MAX_DEPTH:
                raise InvalidYaml("it is nested too deeply", event.start_mark)
        else:
            if kind is events.MappingEndEvent:
                node.value = list(zip(node.value[::2], node.value[1::2], strict=True))
            if kind is events.MappingEndEvent or kind is events.SequenceEndEvent:
                opened.pop().end_mark = event.end_mark
            elif kind is events.AliasEvent:
                if event.anchor not in anchored:
                    raise InvalidYaml(f"*{event.anchor} has no anchor", event.start_mark)
                node.value.append(anchored[event.anchor])
            continue
        if new.anchor:
            anchored[new.anchor] = new
    if len(documents.value) > 1:
        raise InvalidYaml("it has more than one document", documents.value[1].start_mark)
    return next(iter(documents.value), None)


def load_mapping(text: str) -> dict[str, Any]:
    """Parse YAML into plain values, as dbt does; empty unless it is a mapping.

    Raises InvalidYaml.
    """
    try:
        return as_mapping(compose(text) and yaml.load(text, yaml.CSafeLoader))
    except (yaml.YAMLError, ValueError, TypeError) as error:
        cause = getattr(error, "problem", error)
        raise InvalidYaml(cause, getattr(error, "problem_mark", None)) from error


def as_mapping(value: object) -> dict[str, Any]:
    """The value if it is a dict, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def pairs(node: Node | None) -> Iterator[tuple[Node, Node]]:
    """A mapping's keys and values, followed by those that `<<` merges in."""
    pending, seen = [node], set()
    while pending:
        current = pending.pop(0)
        if isinstance(current, MappingNode) and id(current) not in seen:
            seen.add(id(current))
            for key, value in current.value:
                if key.value == "<<":
                    pending += items(value)
                else:
                    yield key, value


def child(node: Node | None, *path: str) -> Node | None:
    """The node at a path of keys."""
    for name in path:
        node = next((value for key, value in pairs(node) if key.value == name), None)
    return node


def items(node: Node | None) -> list[Node]:
    """A list's items. Anything else stands for a list of itself."""
    if isinstance(node, SequenceNode):
        return list(node.value)
    return [] if node is None else [node]


def text_of(node: Node | None, *path: str) -> str:
    """The scalar at a path of keys; empty if there is none."""
    found = child(node, *path)
    is_text = isinstance(found, ScalarNode) and not found.is_null
    return str(found.value) if found and is_text else ""


def value_of(node: Node) -> object:
    """A config's value: a text, a boolean, or a list or mapping of those. Deeper ones are None."""
    if isinstance(node, SequenceNode):
        return [_scalar(each) for each in node.value]
    if isinstance(node, MappingNode):
        return {text_of(key): _scalar(value) for key, value in reversed([*pairs(node)])}
    return _scalar(node)


def _scalar(node: Node) -> str | bool | None:
    text = text_of(node)
    return _BOOLEANS.get(text.lower(), text or None)


def as_scalar(value: str) -> str:
    """Write a text as YAML, in quotes only where it needs them."""
    is_plain = re.fullmatch(r"(?!(y|n|yes|no|on|off|true|false|null)$)[^\W\d]\w*", value, re.I)
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def span_of(node: Node) -> tuple[int, int]:
    """The offsets at which a node starts and ends."""
    return node.start_mark.index, node.end_mark.index


def descendants(node: Node | None, skip: frozenset[str]) -> Iterator[tuple[str, Node]]:
    """Each node once, with the nearest key above it. Keys in `skip` are not entered."""
    pending, seen = [("", node)], set()
    while pending:
        under, current = pending.pop()
        if current is None or id(current) in seen:
            continue
        seen.add(id(current))
        yield under, current
        if isinstance(current, SequenceNode):
            pending += [(under, item) for item in current.value]
        pending += [
            (text_of(key), value) for key, value in pairs(current) if text_of(key) not in skip
        ]
