"""YAML as a tree of nodes, which know where in the text they stand."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode


class InvalidYaml(Exception):
    def __init__(self, error: Exception) -> None:
        deep = isinstance(error, RecursionError)
        cause = "it is nested too deeply" if deep else getattr(error, "problem", None) or error
        super().__init__(f"The YAML cannot be read: {cause}.")
        self.offset: int = getattr(getattr(error, "problem_mark", None), "index", 0)


def compose(text: str) -> Node | None:
    try:
        node: Node | None = _reader().compose(text)
    except (YAMLError, RecursionError) as error:
        raise InvalidYaml(error) from error
    return node


def load_mapping(text: str) -> dict[str, Any]:
    try:
        return as_mapping(_reader().load(text))
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        raise InvalidYaml(error) from error


def as_mapping(value: object) -> dict[str, Any]:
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
    for name in path:
        node = next((value for key, value in pairs(node) if key.value == name), None)
    return node


def items(node: Node | None) -> list[Node]:
    """A list's items. Anything else stands for a list of itself."""
    if isinstance(node, SequenceNode):
        return list(node.value)
    return [] if node is None else [node]


def text_of(node: Node | None, *path: str) -> str:
    found = child(node, *path)
    is_text = isinstance(found, ScalarNode) and not str(found.tag).endswith(":null")
    return str(found.value) if found and is_text else ""


def as_scalar(value: str) -> str:
    """Quoted, unless YAML reads it as this text without quotes."""
    is_plain = re.fullmatch(r"(?!(y|n|yes|no|on|off|true|false|null)$)[^\W\d]\w*", value, re.I)
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def span_of(node: Node) -> tuple[int, int]:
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
