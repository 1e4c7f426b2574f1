"""Renders prose for Jira: as a document for Cloud, and as wiki markup for Data Center."""

import re
from typing import Any

from tidegate.core.prose import (
    Block,
    Bullets,
    Code,
    Fold,
    Heading,
    Inline,
    Line,
    Link,
    Listing,
    Prose,
)
from tidegate.core.wording import one_line, printable, web_address

Node = dict[str, Any]
# Character references, because a backslash cannot escape a backslash or every emoticon.
_WIKI_MARKUP = re.compile(
    r"""
      [\\&<>{}\[\]|!*^~+\#]
    | (?<![^\W_])[_-] | [_-](?![^\W_])   # inside a word these are plain
    | \?(?=\?)                           # a citation
    | :(?=[()PpD/]) | \((?=[^\s()]{1,7}\))   # emoticons and bare links
    | (?:(?<=^h[1-6])|(?<=^bq))\.        # a heading or a quotation
    """,
    re.VERBOSE,
)


def to_adf(prose: Prose) -> Node:
    """Render prose as an Atlassian document, whose text is literal. Empty blocks are left out."""
    blocks = [node for node in map(_adf_block, prose) if node["content"]]
    return {"type": "doc", "version": 1, "content": blocks}


def text_of(node: Node) -> str:
    """Return all the text in a node, without its formatting."""
    return str(node.get("text", "")) + "".join(map(text_of, node.get("content", ())))


def to_wiki(prose: Prose) -> str:
    """Render prose in wiki markup, escaping all in its text that Jira would take for markup."""
    return "\n\n".join(filter(None, map(_wiki_block, prose)))


def _adf_block(block: Block) -> Node:
    match block:
        case Heading(text):
            return {"type": "heading", "attrs": {"level": 3}, "content": _adf_text(one_line(text))}
        case Bullets(items):
            entries = [{"type": "listItem", "content": [_adf_paragraph(item)]} for item in items]
            return {"type": "bulletList", "content": entries}
        case Listing(text):
            return {"type": "codeBlock", "content": _adf_text(printable(text).rstrip("\n"))}
        case Fold(title, blocks):
            content = to_adf(blocks)["content"]
            return {"type": "expand", "attrs": {"title": one_line(title)}, "content": content}
        case _:
            return _adf_paragraph(block.line)


def _adf_paragraph(line: Line) -> Node:
    return {"type": "paragraph", "content": [node for part in line for node in _adf_inline(part)]}


def _adf_inline(part: Inline) -> list[Node]:
    match part:
        case Code(text):
            return _adf_text(one_line(text), marks=[{"type": "code"}])
        case Link(text, url) if address := web_address(url):
            link = {"type": "link", "attrs": {"href": address}}
            return _adf_text(one_line(text or url), marks=[link])
        case Link(text):
            return _adf_text(one_line(text))
        case _:
            return _adf_text(one_line(part))


def _adf_text(text: str, **more: object) -> list[Node]:
    """Return a text node, or none for empty text: one would make Jira refuse the document."""
    return [{"type": "text", "text": text, **more}] if text else []


def _wiki_block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"h3. {_wiki_line((text,))}"
        case Bullets(items):
            return "\n".join(f"* {_wiki_line(item)}" for item in items)
        case Listing(text):
            # Nothing can be escaped in this macro, so its end tag is broken invisibly.
            body = re.sub(r"(?i)\{(?=noformat)", "{\u200b", printable(text).rstrip("\n"))
            return f"{{noformat}}\n{body}\n{{noformat}}"
        case Fold(title, blocks):
            # Jira's wiki markup cannot fold, so a rule sets the part off.
            return f"----\n\n{to_wiki((Heading(title), *blocks))}"
        case _:
            return _wiki_line(block.line)


def _wiki_line(line: Line) -> str:
    parts: list[Inline] = []
    for part in line:
        # Markup may begin in one piece of text and end in the next.
        if parts and isinstance(parts[-1], str) and isinstance(part, str):
            parts[-1] += part
        else:
            parts.append(part)
    if parts and isinstance(parts[0], str):
        parts[0] = one_line(parts[0]).lstrip()
    return "".join(map(_wiki_inline, parts)).strip()


def _wiki_inline(part: Inline) -> str:
    match part:
        case Code(text):
            return "{{" + _wiki_escape(text.strip()) + "}}" if text.strip() else ""
        case Link(text, url) if address := web_address(url):
            return f"[{_wiki_escape(text or url)}|{address}]"
        case Link(text):
            return _wiki_escape(text)
        case _:
            return _wiki_escape(part)


def _wiki_escape(text: str) -> str:
    escaped = _WIKI_MARKUP.sub(lambda found: f"&#{ord(found[0])};", one_line(text))
    # ";)" is an emoticon too, even where the semicolon ends a reference.
    return re.sub(r"(?<=;)\)+", lambda found: "&#41;" * len(found[0]), escaped)
