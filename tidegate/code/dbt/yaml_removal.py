"""Takes entries out of a YAML text, so that everything around them stays as it is."""

import re
from collections.abc import Collection, Iterator

from tidegate.code.dbt.yaml_nodes import MappingNode, Node, ScalarNode, span_of
from tidegate.code.edits import Splice

_DASH = re.compile(r"^[ ]*-\s+\Z", re.M)


def removals(text: str, root: Node | None, going: Collection[Node]) -> list[Splice]:
    """Remove some items of lists, and some keys with their values, wherever they are written."""
    return list(_inside(text, root, going, None)) if root else []


def _inside(text: str, node: Node, going: Collection[Node], key: Node | None) -> Iterator[Splice]:
    if isinstance(node, ScalarNode) or not node.value:
        return
    is_mapping = isinstance(node, MappingNode)
    entries: list[tuple[Node, Node]] = [e if is_mapping else (e, e) for e in node.value]
    goes = [first in going and _is_in_place(node, first, value) for first, value in entries]
    if all(goes):
        # An empty block would be null.
        start = span_of(key)[1] if key and not node.flow_style else span_of(node)[0]
        end = span_of(node)[1] if node.flow_style else last_line_end(text, node)
        empty = "{}" if is_mapping else "[]"
        yield Splice(start, end, f": {empty}" if key and not node.flow_style else empty)
        return
    for at, (first, value) in enumerate(entries):
        start = span_of(first)[0]
        if not goes[at]:
            if span_of(value)[0] >= max(start, span_of(node)[0]):
                yield from _inside(text, value, going, first if is_mapping else None)
        elif node.flow_style and all(goes[at:]):
            yield Splice(span_of(entries[at - 1][1])[1], span_of(value)[1], "")
        elif node.flow_style or (is_mapping and all(goes[:at]) and _shares_a_dash(text, node)):
            yield Splice(start, span_of(entries[at + 1][0])[0], "")
        else:
            dash = None if is_mapping else _DASH.search(text, 0, start)
            top = dash.start() if dash else text.rfind("\n", 0, start) + 1
            yield _lines(text, top, last_line_end(text, value), is_first=all(goes[:at]))


def _is_in_place(holder: Node, first: Node, value: Node) -> bool:
    """Whether an entry is written here and only used here. An alias has its anchor's position."""
    return span_of(holder)[0] <= span_of(first)[0] <= span_of(value)[0] and not value.anchor


def _shares_a_dash(text: str, mapping: Node) -> bool:
    return bool(text[: span_of(mapping)[0]].rpartition("\n")[2].strip())


def _lines(text: str, start: int, end: int, *, is_first: bool) -> Splice:
    """Remove lines with the comment above them, and the empty lines that set them apart."""
    margin = len(text[start:]) - len(text[start:].lstrip(" "))
    while start and re.match(
        rf" {{{margin}}}#", text[(top := text.rfind("\n", 0, start - 1) + 1) :]
    ):
        start = top
    if is_first and (gap := re.compile(r"\s*\n").match(text, end)):
        return Splice(start, gap.end(), "")
    return Splice(len(text[:start].rstrip("\r\n")), end, "")


def last_line_end(text: str, node: Node) -> int:
    """The end of the node's last line. The parser's own mark lies after any comments."""
    start, end = span_of(node)
    lines = text[start:end].split("\n")
    # Further in, a line that begins with # may belong to a block of text.
    filler = re.compile(rf"\s*|[ ]{{0,{node.start_mark.column}}}#.*")
    while len(lines) > 1 and filler.fullmatch(lines[-1]):
        lines.pop()
    end = start + len("\n".join(lines).rstrip("\r"))
    return end + len(re.split(r"[\r\n]", text[end:], maxsplit=1)[0])
