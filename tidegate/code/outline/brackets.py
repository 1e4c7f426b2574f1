"""Reads JSON, TOML, INI and HCL, which all nest `key = value` in brackets or sections.

Their own parsers keep no offsets, and refuse the comments and templates that such files have.
"""

import re

from tidegate.code.outline.entries import MAX_DEPTH, Entry, Text
from tidegate.code.problems import Unparsable

_TOKEN = re.compile(
    r"""(?P<comment>(?<!\S)(?:\#|//).*|^;.*|(?<!\S)/\*(?s:.*?)\*/)
    |<<-?(?P<marker>\w+)\r?\n(?!\s*[\[{])(?P<heredoc>(?s:.*?))^\s*(?P=marker)\b
    |(?P<long>"{3}|'{3})(?P<lines>(?s:.*?))(?P=long)
    |(?P<quote>["'])(?P<string>(?:\\.|\$\{[^{}\n]*\}|(?!(?P=quote)).)*+)(?P=quote)
    |(?P<word>(?:\$\{[^{}\n]*\}|\{\{[^{}\n]*\}\}|[^\s"'{}\[\],:=])+)
    |(?P<open>[{\[])|(?P<close>[}\]])|(?P<assign>[:=])|(?P<comma>,)|(?P<newline>\n(?!\s*[{:]))""",
    re.M | re.X,
)
_HEADER = re.compile(r"^[ \t]*\[(?P<list>\[)?(?P<path>[^\[\],=\n]+)\]\]?[ \t]*(?:#.*)?\r?$", re.M)
_HEADER_PART = re.compile(r"""["']([^"']*)["']|([^."'\s][^."']*)""")


def read_brackets(text: str, *, has_sections: bool) -> Entry:
    """Read the text into a root entry. Raises Unparsable."""
    root = Entry()
    reader = _Reader(text, root, has_sections=has_sections)
    position = 0
    while token := _TOKEN.search(text, position):
        position = reader.take(token)
    return root


class _Reader:
    def __init__(self, text: str, root: Entry, *, has_sections: bool) -> None:
        self._text = text
        self._root = root
        self._has_sections = has_sections
        self._opened = [root]
        self._current: Entry | None = None

    def take(self, token: re.Match[str]) -> int:
        """Add a token to the tree, and say where the next one may start."""
        kind, is_nested = token.lastgroup or "", len(self._opened) > 1
        if kind == "open" and (header := self._header_at(token.start())):
            self._opened = [self._section(header)]
            return header.end()
        if kind == "open":
            self._open(token.start())
        elif kind == "close" and is_nested:
            self._opened.pop()
            self._current = None
        elif kind == "newline" or (kind == "comma" and is_nested):
            self._current = None
        elif kind == "assign" and self._current and not self._current.key.written:
            self._current.key, self._current.value = self._current.value, Text()
        elif kind in ("heredoc", "lines", "string", "word"):
            self._extend(Text(token[kind], token.start(kind), token["quote"] or ""))
        return token.end()

    def _open(self, offset: int) -> None:
        entry = self._current or self._opened[-1].add()
        if not entry.key.written:  # a block, such as `resource "kind" "name" {`
            entry.key, entry.value = entry.value, Text()
        self._opened.append(entry)
        self._current = None
        if len(self._opened) > MAX_DEPTH:
            raise Unparsable(offset, "It is nested too deeply.")

    def _extend(self, piece: Text) -> None:
        self._current = entry = self._current or self._opened[-1].add()
        if entry.value.written:
            start = entry.value.start
            piece = Text(self._text[start : piece.end + len(piece.quote)], start)
        entry.value = piece

    def _header_at(self, offset: int) -> re.Match[str] | None:
        if not self._has_sections or len(self._opened) > 1 or self._current:
            return None
        return _HEADER.match(self._text, self._text.rfind("\n", 0, offset) + 1)

    def _section(self, header: re.Match[str]) -> Entry:
        entry = self._root
        for part in _HEADER_PART.finditer(self._text, *header.span("path")):
            if entry.children and not entry.children[-1].key.written:
                entry = entry.children[-1]  # the latest item of a list of sections
            key = Text(part[part.lastindex or 0], part.start(part.lastindex or 0))
            entry = entry.child(key.written) or entry.add(key)
        return entry.add() if header["list"] else entry
