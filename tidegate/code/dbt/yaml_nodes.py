"""YAML as a tree of nodes, which know where in the text they stand."""

import json
import re
from collections.abc import Iterator
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

_CACHED_CHARACTERS = 500_000
_BOOLEANS = {"true": True, "false": False}


class InvalidYaml(Exception):
    """The text is not YAML. The message says why, and `offset` where."""

    def __init__(self, error: Exception) -> None:
        deep = isinstance(error, RecursionError)
        cause = "it is nested too deeply" if deep else getattr(error, "problem", None) or error
        super().__init__(f"The YAML cannot be read: {cause}.")
        self.offset: int = getattr(getattr(error, "problem_mark", None), "index", 0)


def _length(root: Node | None) -> int:
    return 1 + (span_of(root)[1] if root else 0)


@cached(LRUCache(_CACHED_CHARACTERS, _length), lock=Lock())
def compose(text: str) -> Node | None:
    """Parse YAML into nodes, which callers share and must not alter. Raises InvalidYaml."""
    try:
        node: Node | None = _reader().compose(text)
    except (YAMLError, RecursionError) as error:
        raise InvalidYaml(error) from error
    return node


def load_mapping(text: str) -> dict[str, Any]:
    """Parse YAML into plain values; empty unless it is a mapping. Raises InvalidYaml."""
    try:
        return as_mapping(_reader().load(text))
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        raise InvalidYaml(error) from error


def as_mapping(value: object) -> dict[str, Any]:
    """The value if it is a dict, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def _reader() -> YAML:
    reader = YAML(typ="safe", pure=True)
    reader.allow_duplicate_keys = True  # as dbt does
    return reader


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
    is_text = isinstance(found, ScalarNode) and not str(found.tag).endswith(":null")
    return str(found.value) if found and is_text else ""


def value_of(node: Node) -> object:
    """A config's value: a text, a boolean, or a mapping of those. Anything deeper is None."""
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
