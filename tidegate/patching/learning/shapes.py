"""Turns what people did to a file into shapes: the same edits, with slots in place of names."""

from collections.abc import Iterator, Sequence

from tidegate.core.encoding import decode
from tidegate.patching.learning import slots as slot
from tidegate.patching.learning.differences import TreeDiff, TreeDifference
from tidegate.patching.learning.slots import ChangedColumn, columns_changed_by
from tidegate.patching.learning.syntax import SyntaxTree, Token, is_balanced, tokenize
from tidegate.patching.lessons import EditShape, Occasion
from tidegate.patching.model import FilePatch, PatchRequest

_LONGEST_SHAPE = 60
_LONGEST_TYPE = 7
_IN_EVERY_DIALECT = {"select", "from", "on", "as", "cast", "null", "(", ")", ",", "*", "="}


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
    diff = TreeDiff(before, after, lambda token: any(each.anchor(token) for each in changes))
    for difference in diff.differences() if after.tokens else ():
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


class _ShapeBuilder:
    """Turns one difference into a shape."""

    def __init__(
        self, changed: ChangedColumn, difference: TreeDifference, edited_text: str
    ) -> None:
        self._changed, self._difference, self._text = changed, difference, edited_text
        self._slots: dict[str, str] = {}

    def shape(self, occasion: Occasion) -> EditShape:
        tokens = self._difference.before
        before = [
            _gap(tokens, index) + self._pattern_piece(token) for index, token in enumerate(tokens)
        ]
        after = list(self._template_pieces())
        place = "output" if self._difference.is_output else "expression"
        # Whether an alias is needed depends on the place, so it is added where the shape is used.
        ending = [piece.strip() for piece in after[-2:]]
        keeps_name = ending == ["as", slot.OLD_NAME] and self._changed.kind != "drop"
        if before == [slot.COLUMN] and place == "output" and keeps_name:
            after, place = after[:-2], "expression"
        elif before == [slot.TABLE] and ending[0] in ("as", ")") and ending[-1] == slot.TABLE_NAME:
            after = after[: -2 if ending[0] == "as" else -1]
        return EditShape(
            change=self._changed.kind,
            occasion=occasion,
            place=place,
            before=tuple(before),
            after=tuple(after),
            dialect=None if _is_portable(after) else self._changed.rules.family or "unknown",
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


def _is_portable(pieces: Sequence[str]) -> bool:
    return all(slot.SLOT.search(piece) or piece.strip() in _IN_EVERY_DIALECT for piece in pieces)


def _blank(token: Token) -> str:
    return slot.BLANKS[token.kind == "value"]


def _gap(tokens: Sequence[Token], index: int) -> str:
    """Line breaks and indentation are the file's own, so they shrink to a space or to nothing."""
    if not index or tokens[index - 1].key == "(" or tokens[index].key in (")", ","):
        return ""
    return " " if tokens[index - 1].end < tokens[index].start else ""
