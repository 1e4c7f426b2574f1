"""Renders prose in wiki markup, for Jira Data Center."""

import re

from tidegate.core.prose import Block, Bullets, Code, Heading, Inline, Line, Link, Listing, Prose
from tidegate.core.wording import one_line, printable, web_address

# Character references, because a backslash cannot escape a backslash or every emoticon.
_MARKUP = re.compile(
    r"""
      [\\&<>{}\[\]|!*^~+\#]
    | (?<![^\W_])[_-] | [_-](?![^\W_])   # inside a word these are plain
    | \?(?=\?)                           # a citation
    | :(?=[()PpD/]) | \((?=[^\s()]{1,7}\))   # emoticons and bare links
    | (?:(?<=^h[1-6])|(?<=^bq))\.        # a heading or a quotation
    """,
    re.VERBOSE,
)


def to_wiki(prose: Prose) -> str:
    """Render prose, escaping all in its text that Jira would take for markup."""
    return "\n\n".join(filter(None, map(_block, prose)))


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"h3. {_line((text,))}"
        case Bullets(items):
            return "\n".join(f"* {_line(item)}" for item in items)
        case Listing(text):
            # Nothing can be escaped in this macro, so its end tag is broken invisibly.
            body = re.sub(r"(?i)\{(?=noformat)", "{\u200b", printable(text).rstrip("\n"))
            return f"{{noformat}}\n{body}\n{{noformat}}"
        case _:
            return _line(block.line)


def _line(line: Line) -> str:
    parts: list[Inline] = []
    for part in line:
        # Markup may begin in one piece of text and end in the next.
        if parts and isinstance(parts[-1], str) and isinstance(part, str):
            parts[-1] += part
        else:
            parts.append(part)
    if parts and isinstance(parts[0], str):
        parts[0] = one_line(parts[0]).lstrip()
    return "".join(map(_inline, parts)).strip()


def _inline(part: Inline) -> str:
    match part:
        case Code(text):
            return "{{" + _escape(text.strip()) + "}}" if text.strip() else ""
        case Link(text, url) if address := web_address(url):
            return f"[{_escape(text or url)}|{address}]"
        case Link(text):
            return _escape(text)
        case _:
            return _escape(part)


def _escape(text: str) -> str:
    escaped = _MARKUP.sub(lambda found: f"&#{ord(found[0])};", one_line(text))
    # ";)" is an emoticon too, even where the semicolon ends a reference.
    return re.sub(r"(?<=;)\)+", lambda found: "&#41;" * len(found[0]), escaped)
