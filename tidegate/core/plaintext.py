"""Makes untrusted text safe to show: printable, on one line, and of a length that fits."""

import re
from urllib.parse import quote

_LINE_BREAK = re.compile("\r\n|[\r\x0b\x0c\x85\u2028\u2029]")
# Control characters, those that reorder the text on screen, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Make all line breaks newlines, and replace the characters that could mislead a display."""
    return _UNPRINTABLE.sub("\ufffd", _LINE_BREAK.sub("\n", text))


def one_line(text: str) -> str:
    """Make the text printable, with spaces for its line breaks and tabs."""
    return re.sub(r"[\n\t]+", " ", printable(text))


def headline(text: str, limit: int) -> str:
    """Cut text to one line of `limit` UTF-16 units, which is how the strictest services count."""
    text = one_line(text).strip()
    units = text.encode("utf-16-le")
    if len(units) <= 2 * limit:
        return text
    return units[: 2 * (limit - 1)].decode("utf-16-le", "ignore") + "…"


def web_address(url: str) -> str:
    """Escape all that could end a link in any markup. Returns "" unless the URL is http(s)."""
    if not re.match(r"https?://[^/\s]", url, re.IGNORECASE):
        return ""
    return quote(one_line(url), safe="%/:?#@&=+,;")
