"""Renders prose in the Atlassian Document Format, for Jira Cloud. Its text is always literal."""

from typing import Any

from tidegate.core.prose import Block, Bullets, Code, Heading, Inline, Line, Link, Listing, Prose
from tidegate.core.wording import one_line, printable, web_address

Node = dict[str, Any]


def to_adf(prose: Prose) -> Node:
    """Render prose as a document, leaving out empty blocks."""
    blocks = [node for node in map(_block, prose) if node["content"]]
    return {"type": "doc", "version": 1, "content": blocks}


def text_of(node: Node) -> str:
    """Return all the text in a node, without its formatting."""
    return str(node.get("text", "")) + "".join(map(text_of, node.get("content", ())))


def _block(block: Block) -> Node:
    match block:
        case Heading(text):
            return {"type": "heading", "attrs": {"level": 3}, "content": _text(one_line(text))}
        case Bullets(items):
            entries = [{"type": "listItem", "content": [_paragraph(item)]} for item in items]
            return {"type": "bulletList", "content": entries}
        case Listing(text):
            return {"type": "codeBlock", "content": _text(printable(text).rstrip("\n"))}
        case _:
            return _paragraph(block.line)


def _paragraph(line: Line) -> Node:
    return {"type": "paragraph", "content": [node for part in line for node in _inline(part)]}


def _inline(part: Inline) -> list[Node]:
    match part:
        case Code(text):
            return _text(one_line(text), marks=[{"type": "code"}])
        case Link(text, url) if address := web_address(url):
            link = {"type": "link", "attrs": {"href": address}}
            return _text(one_line(text or url), marks=[link])
        case Link(text):
            return _text(one_line(text))
        case _:
            return _text(one_line(part))


def _text(text: str, **more: object) -> list[Node]:
    """Return a text node, or none for empty text: one would make Jira refuse the document."""
    return [{"type": "text", "text": text, **more}] if text else []
