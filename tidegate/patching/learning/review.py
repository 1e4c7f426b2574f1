"""Reads people's commits for the edits that they teach, and those that they take back.

The smallest subtrees that differ around a changed column become shapes: the same edits, with slots
in place of names.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from pathlib import Path

from tidegate.code.file_kinds import is_sql
from tidegate.core.encoding import decode
from tidegate.patching.learning import slots as slot
from tidegate.patching.learning.slots import ChangedColumn, columns_changed_by
from tidegate.patching.learning.syntax import (
    ClauseItem,
    SyntaxNode,
    SyntaxTree,
    Token,
    is_balanced,
    tokenize,
)
from tidegate.patching.lessons import EditShape, LearnedEdit, Occasion
from tidegate.patching.model import FilePatch, PatchReport, PatchRequest

_Ranges = tuple[int, int, int, int]
"""The start and end of a range in the old list, and of its counterpart in the new."""
FileReader = Callable[[str], bytes | None]
"""A file's bytes at one commit, by its path."""
_LONGEST_SHAPE = 60
_LONGEST_TYPE = 7
_IN_EVERY_DIALECT = {"select", "from", "on", "as", "cast", "null", "(", ")", ",", "*", "="}
_LONGEST_REWRITE = 50
"""Past this many items in a row, the code was rewritten and not repaired."""


@dataclass(frozen=True)
class TreeDifference:
    """Tokens that were rewritten or removed, and the item that held them."""

    before: list[Token]
    after: list[Token]
    """Empty if a whole item was removed."""
    item: ClauseItem


class TreeDiff:
    """Compares two trees around their anchors, the tokens that the change bears on."""

    def __init__(self, after: SyntaxTree, is_anchor: Callable[[Token], object]) -> None:
        self._after, self._is_anchor = after, is_anchor

    def between(self, old: list[ClauseItem], new: list[ClauseItem]) -> Iterator[TreeDifference]:
        """The differences between two lists of items; `new` is of the later tree."""
        for i, i_end, j, j_end in _unequal(old, new):
            gone, come = old[i:i_end], new[j:j_end]
            if len(gone) > _LONGEST_REWRITE:
                continue
            for index, item in enumerate(gone):
                if not any(map(self._is_anchor, item.tokens)):
                    continue
                candidates = [each for each in come if each.clause == item.clause]
                if len(gone) == len(come) and come[index].clause == item.clause:
                    yield from self._in_items(item, come[index])
                elif item.tokens[-1].is_star and candidates:
                    run = [candidates[0], *takewhile(lambda each: each.continues, candidates[1:])]
                    after = self._after.between(run[0].tokens[0], run[-1].tokens[-1])
                    yield TreeDifference(item.tokens, after, item)
                elif successor := _most_alike(item, candidates):
                    yield from self._in_items(item, successor)
                elif not any(each.key == item.key for each in new):
                    yield TreeDifference(item.tokens, [], item)

    def _in_items(self, old: ClauseItem, new: ClauseItem) -> Iterator[TreeDifference]:
        for i, i_end, j, j_end in self._windows(old.nodes, new.nodes):
            gone, come = old.nodes[i:i_end], new.nodes[j:j_end]
            are_brackets = len(gone) == len(come) == 1 and gone[0].items and come[0].items
            if are_brackets and gone[0].key[0] == come[0].key[0]:
                yield from self.between(gone[0].items, come[0].items)
            elif come:
                yield TreeDifference(_tokens(gone), _tokens(come), old)

    def _windows(self, old: list[SyntaxNode], new: list[SyntaxNode]) -> list[_Ranges]:
        """The ranges that differ at an anchor.

        Text that was only put beside an anchor, as in `x::int`, takes the anchor in.
        """
        windows: list[_Ranges] = []
        for i, i_end, j, j_end in _unequal(old, new):
            if self._anchored(old[i:i_end]):
                window = (i, i_end, j, j_end)
            elif i and self._anchored(old[i - 1 : i]):
                window = (i - 1, i_end, j - 1, j_end)
            elif self._anchored(old[i_end : i_end + 1]):
                window = (i, i_end + 1, j, j_end + 1)
            else:
                continue
            if windows and window[0] < windows[-1][1]:
                earlier = windows.pop()
                window = (earlier[0], window[1], earlier[2], window[3])
            windows.append(window)
        return windows

    def _anchored(self, nodes: list[SyntaxNode]) -> bool:
        return any(map(self._is_anchor, _tokens(nodes)))


class _ShapeBuilder:
    """Turns one difference into a shape. `text` is the edited one."""

    def __init__(self, changed: ChangedColumn, difference: TreeDifference, text: str) -> None:
        self._changed, self._difference, self._text = changed, difference, text
        self._slots: dict[str, str] = {}

    def shape(self, occasion: Occasion) -> EditShape:
        tokens = self._difference.before
        before = [
            _gap(tokens, index) + self._pattern_piece(token) for index, token in enumerate(tokens)
        ]
        after = list(self._template_pieces())
        item = self._difference.item
        place = "output" if item.clause == "select" and tokens == item.tokens else "expression"
        # Whether an alias is needed depends on the place, so it is added where the shape is used.
        ending = [piece.strip() for piece in after[-2:]]
        keeps_name = ending == ["as", slot.OLD_NAME] and self._changed.kind != "drop"
        if before == [slot.COLUMN] and place == "output" and keeps_name:
            after, place = after[:-2], "expression"
        elif before == [slot.TABLE] and ending[0] in ("as", ")") and ending[-1] == slot.TABLE_NAME:
            after = after[: -2 if ending[0] == "as" else -1]
        is_portable = all(slot.SLOT.search(p) or p.strip() in _IN_EVERY_DIALECT for p in after)
        return EditShape(
            change=self._changed.kind,
            occasion=occasion,
            place=place,
            before=tuple(before),
            after=tuple(after),
            dialect=None if is_portable else self._changed.rules.family or "unknown",
        )

    def _pattern_piece(self, token: Token) -> str:
        if token.kind in ("word", "mark"):
            return token.key
        numbered = f"<{_blank(token)[1:-1]} {len(self._slots) + 1}>"
        return self._slots.setdefault(token.key, self._changed.anchor(token) or numbered)

    def _template_pieces(self) -> Iterator[str]:
        tokens, index = self._difference.after, 0
        columns = [token.name for token in tokenize(",".join(self._changed.all_columns("")))]
        while index < len(tokens):
            previous = tokens[index - 1] if index else None
            if columns and [t.name for t in tokens[index : index + len(columns)]] == columns:
                piece, length = slot.ALL_COLUMNS, len(columns)
            elif previous and previous.key in ("as", "::") and (span := self._old_type_at(index)):
                piece, length = slot.OLD_TYPE, span
            else:
                piece, length = self._template_piece(tokens[index], previous), 1
            yield _gap(tokens, index) + piece
            index += length

    def _old_type_at(self, index: int) -> int:
        """How many tokens spell the column's old type here, if any do."""
        tokens = self._difference.after[index : index + _LONGEST_TYPE]
        keys = [token.key for token in tokens]
        # The shortest, since the parser passes over whatever follows a type.
        for length in range(1, len(tokens) + 1):
            is_whole = is_balanced(tokens[:length]) and keys[length : length + 1] != ["("]
            text = self._text[tokens[0].start : tokens[length - 1].end]
            if is_whole and self._changed.is_old_type(text):
                return length
        return 0

    def _template_piece(self, token: Token, previous: Token | None) -> str:
        if token.kind in ("word", "mark"):
            return token.key
        old, new = self._changed.old.lower(), self._changed.new.lower()
        if token.kind == "value" and token.in_jinja and token.name in (old, new):
            return slot.OLD_STRING if token.name == old else slot.NEW_STRING
        is_alias = previous is not None and (previous.key in ("as", ")") or previous.kind == "name")
        if token.kind == "name" and token.name in (old, new):
            if is_alias or slot.COLUMN not in self._slots.values():
                return slot.OLD_NAME if token.name == old else slot.NEW_NAME
            return slot.NEW_COLUMN if token.name == new else slot.COLUMN
        if is_alias and token.name == self._changed.table:
            return slot.TABLE_NAME
        return self._slots.get(token.key) or ("*" if token.text == "*" else _blank(token))


def shapes_learned(
    request: PatchRequest,
    earlier: PatchReport,
    later: PatchReport,
    was: FileReader,
    now: FileReader,
) -> list[EditShape]:
    """The shapes of people's edits in the files that they repaired, or partly so.

    `earlier` and `later` are two analyses of the base branch.
    """
    remaining = {file.path: file for file in later.files}
    shapes: dict[str, EditShape] = {}
    for file in earlier.files:
        left = remaining.get(file.path)
        is_better = left is None or len(left.findings) < len(file.findings)
        if not (is_better and is_sql(Path(file.path))):
            continue
        theirs = now(file.path)
        if theirs and theirs != file.patched and (original := file.original or was(file.path)):
            shapes |= {shape.id: shape for shape in shapes_taught(file, original, theirs, request)}
    return list(shapes.values())


def reverted_lessons(offered: PatchReport, now: FileReader) -> set[str]:
    """The ids of the lessons whose edits people have all taken out of some file."""
    lessons = set()
    for file in offered.patched:
        if file.learned and (data := now(file.path)) is not None:
            kept = {edit.lesson for edit in file.learned if _survives(edit, file, data)}
            lessons |= {edit.lesson for edit in file.learned} - kept
    return lessons


def occasion_of(file: FilePatch) -> Occasion:
    """What the patchers made of the file without lessons."""
    if file.learned:
        return file.learned[0].occasion
    if file.status == "manual":
        return "handed over"
    return "wrapped" if file.broad else "patched"


def shapes_taught(
    file: FilePatch, original: bytes, theirs: bytes, request: PatchRequest
) -> list[EditShape]:
    """The edits from `original` to `theirs` that our own patch of `file` did not make."""
    before, occasion = SyntaxTree(decode(original)[0]), occasion_of(file)

    def shapes(data: bytes) -> dict[str, EditShape]:
        found = _shapes(before, SyntaxTree(decode(data)[0]), columns_changed_by(request), occasion)
        return {shape.id: shape for shape in found}

    ours = shapes(file.patched) if file.status == "patched" else {}
    return [shape for key, shape in shapes(theirs).items() if key not in ours and _is_useful(shape)]


def _survives(edit: LearnedEdit, file: FilePatch, data: bytes) -> bool:
    """Whether the file still has the edit.

    It goes by tokens, so that formatting the edit or moving it is not taken for a revert.
    """
    part = edit.after or edit.before
    original, patched, now = (_count(part, each) for each in (file.original, file.patched, data))
    if original == patched:
        return now >= patched and data != file.original
    return now > original if patched > original else now < original


def _count(part: str, data: bytes) -> int:
    wanted, keys = ([t.name for t in tokenize(text)] for text in (part, decode(data)[0]))
    return sum(keys[index : index + len(wanted)] == wanted for index in range(len(keys)))


def _is_useful(shape: EditShape) -> bool:
    after = [piece.strip() for piece in shape.after]
    is_plain_rename = shape.place == "expression" and after == [slot.NEW_COLUMN]
    # Where our patch was right, an edit that removes code or brings its own is about other things.
    is_new_logic = shape.occasion != "handed over" and (not after or set(after) & {*slot.BLANKS})
    is_same = after == [piece.strip() for piece in shape.before]
    is_long = len(shape.before) + len(after) > _LONGEST_SHAPE
    return not (is_plain_rename or is_new_logic or is_same or is_long)


def _shapes(
    before: SyntaxTree, after: SyntaxTree, changes: Sequence[ChangedColumn], occasion: Occasion
) -> Iterator[EditShape]:
    diff = TreeDiff(after, lambda token: any(each.anchor(token) for each in changes))
    for difference in diff.between(before.items, after.items) if after.tokens else ():
        names = [token.name for token in (*difference.before, *difference.after)]
        named = (each for name in names for each in changes if name == each.old.lower())
        changed = next(named, changes[0])
        if not is_balanced(difference.after):
            continue
        if difference.after:
            yield _ShapeBuilder(changed, difference, after.text).shape(occasion)
        elif slot.COLUMN in map(changed.anchor, difference.before):
            place = difference.item.clause
            yield EditShape(
                change=changed.kind, occasion=occasion, place=place, before=(slot.COLUMN,), after=()
            )


def _blank(token: Token) -> str:
    return slot.BLANKS[token.kind == "value"]


def _gap(tokens: Sequence[Token], index: int) -> str:
    """Line breaks and indentation are the file's own, so they shrink to a space or to nothing."""
    if not index or tokens[index - 1].key == "(" or tokens[index].key in (")", ","):
        return ""
    return " " if tokens[index - 1].end < tokens[index].start else ""


def _unequal(
    old: Sequence[ClauseItem | SyntaxNode], new: Sequence[ClauseItem | SyntaxNode]
) -> list[_Ranges]:
    matcher = SequenceMatcher(None, [x.key for x in old], [x.key for x in new], autojunk=False)
    return [opcode[1:] for opcode in matcher.get_opcodes() if opcode[0] != "equal"]


def _most_alike(item: ClauseItem, candidates: list[ClauseItem]) -> ClauseItem | None:
    alike = [each for each in candidates if _names(item) & _names(each)]
    return max(alike, key=lambda each: len(_names(item) & _names(each)), default=None)


def _names(item: ClauseItem) -> set[str]:
    return {token.name for token in item.tokens if token.kind in ("name", "relation")}


def _tokens(nodes: list[SyntaxNode]) -> list[Token]:
    return [token for node in nodes for token in node.tokens]
