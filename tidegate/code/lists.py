"""Takes items out of lists with commas, in SQL, Jinja or CSV, and keeps the layout."""

import re
from collections.abc import Callable, Iterator, Sequence

from sqlglot.tokenizer_core import Token, TokenType

from tidegate.code.edits import Splice
from tidegate.code.words import Words, word_set

Span = tuple[int, int]
_COMMENT = r"--[^\r\n]*|/\*.*?\*/|{#.*?#}"
_STRING_OR_COMMENT = re.compile(rf"""'[^'\n]*'|"[^"\n]*"|({_COMMENT})""", re.S)
_ENDS_A_LOOP = re.compile(r",\s*{%-?\s*endfor\s*-?%}\s*\Z")
_ENDS_A_GROUP = re.compile(r"[ \t]*(\r?\n|--|/\*|{#|\)|from\b|\Z)", re.I)
_ENDS_A_SELECT_LIST = word_set("from where union intersect except order limit into ;")
_CSV_CELL = re.compile(r'([ \t]*"(?:[^"]|"")*"[^,\r\n]*|[^,\r\n]*)(,|\r?\n|\r|\Z)')
OPENERS = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE)
CLOSERS = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE)


def item_removal(text: str, start: int, end: int) -> list[Splice]:
    """Remove an item and one comma, and its lines with their comments if it has them alone."""
    code = _STRING_OR_COMMENT.sub(lambda e: re.sub(r"[^\r\n]", " ", e[0]) if e[1] else e[0], text)
    head, tail = code[:start].rstrip(), code[end:].lstrip()
    before = len(head) - 1 if head.endswith(",") else None
    after = len(code) - len(tail) if tail.startswith(",") else None
    first, last = code.rfind("\n", 0, start) + 1, code.find("\n", end) + 1 or len(code)
    around = (code[first:start] + code[end:last]).strip()
    commas = []
    if before is None and after is None and (loop := _ENDS_A_LOOP.search(code, 0, start)):
        commas = [Splice(loop.start(), loop.start() + 1, "{% if not loop.last %},{% endif %}")]
    if around not in ("", ",") or _cuts_a_comment(text[first:start] + text[end:last]):
        if after is not None and after < last and not code[after + 1 : last].strip():
            # It ends a line, whose comment is its own unless another item stands there.
            is_alone = (before is None or before < first) and not _cuts_a_comment(text[end:last])
            stop = len(text[:last].rstrip("\r\n")) if is_alone else after + 1
            return [Splice(len(text[:start].rstrip(" \t")), stop, "")]
        if after is not None and (after < last or before is None):
            return [Splice(start, len(text) - len(text[after + 1 :].lstrip(" \t")), "")]
        if before is not None and not text[before + 1 : start].strip():
            return [Splice(before, end, "")]
        return [*commas, *_blanked(before, ""), Splice(start, end, "")]
    lines = Splice(_with_comment_above(text, code, (first, last), text[start:end]), last, "")
    if around:
        return [lines]
    return [lines, *commas, *(_blanked(before, "") if after is None else _blanked(after, " "))]


def _blanked(comma: int | None, text: str) -> list[Splice]:
    return [] if comma is None else [Splice(comma, comma + 1, text)]


def _cuts_a_comment(text: str) -> bool:
    return text.count("/*") != text.count("*/") or text.count("{#") != text.count("#}")


def _with_comment_above(text: str, code: str, lines: Span, item: str) -> int:
    """Where an item's lines start. A comment above is its own unless it heads further items."""
    first, last = lines
    top = first
    while top:
        above = text.rfind("\n", 0, top - 1) + 1
        if code[above:top].strip() or not text[above:top].strip():
            break
        top = above
    names_it = Words(re.findall(r"\w+", item)[-1:]).occur_in(text[top:first])
    is_own = names_it or _ENDS_A_GROUP.match(text, last)
    top = top if is_own and not _cuts_a_comment(text[top:first]) else first
    # Of the empty lines on both sides, one is enough.
    gap = re.search(r"\n([ \t]*\r?\n)\Z", text[:top])
    return gap.start(1) if gap and re.match(r"[ \t]*\r?\n", text[last:]) else top


def list_at(tokens: Sequence[Token], first: int) -> list[Span]:
    """The items from a token on, up to a closing bracket or the end of a select list."""
    found: list[list[Token]] = [[]]
    depth = 0
    for at in range(first, len(tokens)):
        token, previous = tokens[at], tokens[at - 1].text.lower()
        depth += (token.token_type in OPENERS) - (token.token_type in CLOSERS)
        is_word = token.token_type not in (TokenType.IDENTIFIER, TokenType.STRING)
        ends = is_word and token.text.lower().partition(" ")[0] in _ENDS_A_SELECT_LIST
        if depth < 0 or (depth == 0 and ends and previous not in ("*", ".", "as", "distinct")):
            break
        if depth == 0 and token.token_type is TokenType.FROM and previous == "*":
            break
        if depth == 0 and token.token_type is TokenType.COMMA:
            found.append([])
        else:
            found[-1].append(token)
    return [(each[0].start, each[-1].end + 1) for each in found if each]


def select_lists(tokens: Sequence[Token]) -> Iterator[list[Span]]:
    """The items of each select list, in the order of the text."""
    for at, token in enumerate(tokens):
        if token.token_type is TokenType.SELECT:
            words = [each.text.lower() for each in tokens[at + 1 : at + 3]]
            first = at + 1 + (words[:1] in (["distinct"], ["all"]))
            if words[:1] == ["top"]:
                first += 2
            elif words == ["distinct", "on"] and (keys := list_at(tokens, at + 4)):
                first = 1 + next(n for n, e in enumerate(tokens) if e.start >= keys[-1][1])
            yield list_at(tokens, first)


def csv_removal(text: str, goes: Callable[[str], bool]) -> list[Splice] | None:
    """Remove the columns whose header `goes`. None if no column would be left."""
    rows: list[list[Span]] = [[]]
    for cell in _CSV_CELL.finditer(text):
        rows[-1].append(cell.span(1))
        if cell[2] != ",":
            rows.append([])
        if not cell[2]:
            break
    rows = [row for row in rows if row and text[row[0][0] : row[-1][1]].strip()]
    header = [text[slice(*each)].strip().strip('"') for each in (rows[0] if rows else ())]
    places = {place for place, name in enumerate(header) if goes(name)}
    if places and len(places) == len(header):
        return None
    splices = []
    for row in rows if places else ():
        line = text[row[0][0] : row[-1][1]]
        kept = ",".join(text[slice(*e)] for place, e in enumerate(row) if place not in places)
        margin = len(line) - len(line.lstrip()) if 0 in places else 0
        # An empty line would be no row.
        rest = (kept.lstrip() if margin else kept) if kept.strip() else kept + '""'
        splices.append(Splice(row[0][0] + margin, row[-1][1], rest))
    return splices
