"""What Jira refuses in a ticket's fields. Of ADF, only the common nodes are known."""

import json
from typing import Any

from devstack.standins.jira.tracker import JiraError

MAX_TEXT = 32_767
_CHILDREN = {
    "doc": {"paragraph", "heading", "bulletList", "codeBlock"},
    "paragraph": {"text", "hardBreak"},
    "heading": {"text"},
    "bulletList": {"listItem"},
    "listItem": {"paragraph", "bulletList", "codeBlock"},
    "codeBlock": {"text"},
    "hardBreak": set(),
}


def check_fields(fields: dict[str, Any], cloud: bool) -> None:
    """Reject fields that Jira would not accept."""
    faults = {name: _field_fault(name, value, cloud) for name, value in fields.items()}
    if any(faults.values()):
        raise JiraError(400, **{name: fault for name, fault in faults.items() if fault})


def check_comment(body: Any, cloud: bool) -> None:
    """Reject a comment that Jira would not accept."""
    if fault := _text_fault(body, cloud) if body else "A comment cannot be empty.":
        raise JiraError(400, comment=fault)


def _field_fault(name: str, value: Any, cloud: bool) -> str | None:
    if name == "description":
        return None if value is None else _text_fault(value, cloud)
    if name == "summary":
        valid = _short_text(value) and not {"\n", "\r"} & set(value)
        return None if valid else "A summary is one line of 1 to 255 characters."
    if name == "labels":
        valid = isinstance(value, list) and all(_short_text(v) and " " not in v for v in value)
        return None if valid else "A label has 1 to 255 characters and no spaces."
    return "The field is unknown, or not on the screen."


def _short_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and _length(value) <= 255


def _length(text: str) -> int:
    """The length in UTF-16 units, as Java counts it."""
    return len(text.encode("utf-16-le", "replace")) // 2


def _text_fault(value: Any, cloud: bool) -> str | None:
    if cloud:
        if not (_valid_node(value, {"doc"}) and value.get("version") == 1 and "content" in value):
            return "The value must be a valid Atlassian document."
        value = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    elif not isinstance(value, str):
        return "The value must be a string."
    return f"The text is over {MAX_TEXT:,} characters." if _length(value) > MAX_TEXT else None


def _valid_node(node: Any, allowed: set[str]) -> bool:
    match node:
        case {"type": str(kind)} if kind not in allowed:
            return False
        case {"type": "text", "text": str(text)}:
            marks = node.get("marks", [])
            return bool(text) and isinstance(marks, list) and all(map(_valid_mark, marks))
        case {"type": "heading", "attrs": {"level": 1 | 2 | 3 | 4 | 5 | 6}}:
            return _valid_children(node)
        case {"type": "bulletList" | "listItem", "content": [_, *_]}:
            return _valid_children(node)
        case {"type": "doc" | "paragraph" | "codeBlock" | "hardBreak"}:
            return _valid_children(node)
    return False


def _valid_children(node: dict[str, Any]) -> bool:
    children = node.get("content", [])
    allowed = _CHILDREN[node["type"]]
    return isinstance(children, list) and all(_valid_node(child, allowed) for child in children)


def _valid_mark(mark: Any) -> bool:
    match mark:
        case {"type": "code" | "strong" | "em"} | {"type": "link", "attrs": {"href": str()}}:
            return True
    return False
