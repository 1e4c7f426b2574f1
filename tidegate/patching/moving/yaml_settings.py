"""Sets one key of a YAML mapping, and leaves the rest of the text as it is."""

from tidegate.code.dbt.yaml_nodes import MappingNode, Node, ScalarNode, as_scalar, child, span_of
from tidegate.code.edits import Splice, line_end
from tidegate.patching.file_patches import NeedsPerson

_SHARED = "This YAML is shared through an anchor, computed, or oddly laid out. Edit it by hand."


def replacing(text: str, node: Node, value: str) -> Splice:
    """Put another value in a scalar, inside its quotes if it has any. Raises NeedsPerson."""
    start, end = span_of(node)
    if not isinstance(node, ScalarNode) or node.anchor or "{" in node.value or start == end:
        raise NeedsPerson(_SHARED, start)
    if text[start] in "'\"":
        return Splice(start + 1, end - 1, value)
    return Splice(start, end, as_scalar(value))


def setting(text: str, mapping: Node, path: tuple[str, ...], value: str) -> Splice:
    """Give the key at a path this value, adding the keys that are missing. Raises NeedsPerson."""
    if not isinstance(mapping, MappingNode) or mapping.anchor or not mapping.value:
        raise NeedsPerson(_SHARED, span_of(mapping)[0])
    own = {key.value: (key, held) for key, held in mapping.value}
    if path[0] in own:
        held = own[path[0]][1]
        return setting(text, held, path[1:], value) if path[1:] else replacing(text, held, value)
    if path[1:] and child(mapping, path[0]):
        raise NeedsPerson(_SHARED, span_of(mapping)[0])
    key, held = own.get("name") or mapping.value[0]
    at, ending, margin = span_of(key)[0], line_end(text), " " * key.start_mark.column
    if mapping.flow_style:
        nested = ": {".join(path) + f": {as_scalar(value)}" + "}" * len(path[1:])
        return Splice(at, at, f"{nested}, ")
    lines = f"{ending}{margin}".join(f"{'  ' * depth}{name}:" for depth, name in enumerate(path))
    if key.value != "name":
        return Splice(at, at, f"{lines} {as_scalar(value)}{ending}{margin}")
    at = (text + ending).index(ending, span_of(held)[1])
    return Splice(at, at, f"{ending}{margin}{lines} {as_scalar(value)}")


def lines_of(text: str, item: Node) -> tuple[int, int]:
    """The whole lines of an item of a list in block style. Raises NeedsPerson."""
    start = text.rfind("\n", 0, span_of(item)[0]) + 1
    if text[start : span_of(item)[0]].strip() != "-":
        raise NeedsPerson(_SHARED, start)
    last = item
    while not isinstance(last, ScalarNode) and not last.flow_style:
        last = last.value[-1][1] if isinstance(last, MappingNode) else last.value[-1]
    if span_of(last)[1] < start:
        raise NeedsPerson(_SHARED, start)
    return start, text.find("\n", span_of(last)[1] - 1) + 1 or len(text)
