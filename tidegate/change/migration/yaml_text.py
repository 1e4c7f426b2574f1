"""Copies, adds and removes items of a YAML list as text, so that all around them stays."""

import re
from textwrap import dedent, indent

from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from tidegate.code.dbt.yaml_nodes import child, items, pairs, span_of
from tidegate.code.edits import Splice, line_end
from tidegate.patching.file_patches import NeedsPerson


def block_of(text: str, item: Node) -> str:
    """A list's item with its dash, without indentation, and with line feeds."""
    start, end = _lines(text, item)
    return dedent(text[start:end].replace("\r\n", "\n"))


def append_to(text: str, owner: Node, key: str, block: str) -> Splice:
    """The edit that adds an item to the list under `key`, and the key if it is missing."""
    listed = child(owner, key)
    if listed is None and isinstance(owner, MappingNode) and not owner.flow_style:
        margin = " " * next(pairs(owner))[0].start_mark.column
        end, block = _end(text, owner), f"{key}:\n{indent(block, '  ')}"
    elif (
        isinstance(listed, SequenceNode)
        and not listed.flow_style
        and _is_in_place(listed, listed.value[-1])
    ):
        start, end = _lines(text, listed.value[-1])
        margin = text[start : text.index("-", start)]
    else:
        raise _unusual(listed or owner)
    return Splice(end, end, f"\n{indent(block, margin)}".replace("\n", line_end(text)))


def remove_from(text: str, owner: Node, key: str, item: Node) -> Splice:
    """The edit that takes an item out of the list under `key`. The last takes the key along."""
    if not _is_in_place(child(owner, key), item):
        raise _unusual(item)
    start, end = _lines(text, item)
    if len(items(child(owner, key))) == 1:
        name = next(name for name, _ in pairs(owner) if name.value == key)
        start = text.rfind("\n", 0, span_of(name)[0]) + 1
        if text[start : span_of(name)[0]].strip():
            raise _unusual(item)
    return Splice(len(text[:start].rstrip("\r\n")), end, "")


def _lines(text: str, item: Node) -> tuple[int, int]:
    dash = re.compile(r"^[ ]*-\s+\Z", re.M).search(text, 0, span_of(item)[0])
    if not dash:
        raise _unusual(item)
    return dash.start(), _end(text, item)


def _end(text: str, node: Node) -> int:
    """The end of the node's last line. The parser's own mark lies after any comments."""
    start, end = span_of(node)
    lines = text[start:end].split("\n")
    # Further in, a line that begins with # may belong to a block of text.
    filler = re.compile(rf"\s*|[ ]{{0,{node.start_mark.column}}}#.*")
    while len(lines) > 1 and filler.fullmatch(lines[-1]):
        lines.pop()
    end = start + len("\n".join(lines).rstrip("\r"))
    rest = re.compile(r"[^\r\n]*").match(text, end)
    assert rest
    return rest.end()


def _is_in_place(listed: Node | None, item: Node) -> bool:
    """Whether the item is written in this list. An alias has the position of its anchor."""
    return listed is not None and not listed.anchor and span_of(item) > span_of(listed)


def _unusual(node: Node) -> NeedsPerson:
    reason = "These columns are shared or written inline. Edit the changed ones' entries by hand."
    return NeedsPerson(reason, span_of(node)[0])
