"""Finds where a lesson's shape appears in a text, and writes the edit in that text's names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tidegate.code.edits import Splice, line_end, line_of
from tidegate.code.words import cased_like
from tidegate.patching.learning import slots as slot
from tidegate.patching.learning.slots import ChangedColumn
from tidegate.patching.learning.syntax import ClauseItem, SyntaxTree, Token, is_balanced
from tidegate.patching.lessons import EditShape, LearnedEdit, Lesson

_NUMBERED = re.compile(r"<(name|value) \d+>")


@dataclass(frozen=True)
class LessonMatch:
    """A place where a lesson applies, and the edit that it gives there."""

    edit: LearnedEdit
    splice: Splice
    last_line: int
    wraps_table: bool
    is_runnable: bool
    """It has no blanks to fill in, and the engine is known to have its syntax."""


class LessonMatcher:
    """Matches lessons in one text, for one changed column."""

    def __init__(self, tree: SyntaxTree, changed: ChangedColumn) -> None:
        self._tree, self._changed = tree, changed
        keywords = (token.text for token in tree.tokens if token.kind == "word")
        self._uses_capitals = next(keywords, "").isupper()

    def matches(self, lesson: Lesson) -> Iterator[LessonMatch]:
        """Every place where the lesson's shape appears."""
        if lesson.shape.change != self._changed.kind:
            return
        for items in self._tree.lists():
            for index, item in enumerate(items):
                if lesson.shape.after:
                    yield from self._rewrites(lesson, item)
                elif item.clause == lesson.shape.place and self._uses_column(item):
                    splice = self._removal(items, index)
                    match = self._match(lesson, item.tokens, splice, after="")
                    has_neighbour = any(each.continues for each in items[index : index + 2])
                    yield replace(match, is_runnable=has_neighbour or item.clause != "select")

    def _rewrites(self, lesson: Lesson, item: ClauseItem) -> Iterator[LessonMatch]:
        shape, tokens, offset = lesson.shape, item.tokens, 0
        pattern = [piece.strip() for piece in shape.before]
        is_output = item.clause == "select" and len(tokens) == len(pattern)
        for node in item.nodes if is_output or shape.place != "output" else ():
            start, offset = offset, offset + len(node.tokens)
            matched = tokens[start : start + len(pattern)]
            bound = self._bind(pattern, matched)
            if bound is None or not _may_stand(pattern[0], item, start):
                continue
            text = "".join(self._write(piece, bound) for piece in shape.after)
            following = tokens[start + len(pattern) :]
            if pattern == [slot.COLUMN] and is_output and shape.place == "expression":
                text += self._write(" as", bound) + self._write(f" {slot.OLD_NAME}", bound)
            elif pattern == [slot.TABLE] and text.endswith(")") and not following:
                text += self._write(" as", bound) + self._write(f" {slot.TABLE_NAME}", bound)
            splice = Splice(matched[0].start, matched[-1].end, text)
            yield self._match(lesson, matched, splice, after=text)

    def _bind(self, pattern: list[str], tokens: list[Token]) -> dict[str, Token] | None:
        if len(tokens) != len(pattern) or not is_balanced(tokens):
            return None
        bound: dict[str, Token] = {}
        for piece, token in zip(pattern, tokens, strict=True):
            if token.kind in ("word", "mark"):
                fits = piece == token.key
            elif anchor := self._changed.anchor(token):
                fits = piece == anchor
            else:
                numbered = _NUMBERED.fullmatch(piece)
                fits = numbered is not None and (numbered[1] == "value") == (token.kind == "value")
            if not fits or bound.setdefault(piece, token).key != token.key:
                return None
        return bound

    def _write(self, piece: str, bound: dict[str, Token]) -> str:
        name = piece.strip()
        gap = piece.removesuffix(name)
        if not slot.SLOT.fullmatch(name):
            return gap + (name.upper() if self._uses_capitals and "." not in name else name)
        return gap + (bound[name].text if name in bound else self._fill(name, bound) or name)

    def _fill(self, name: str, bound: dict[str, Token]) -> str | None:
        changed, write = self._changed, self._changed.rules.write
        column = bound.get(slot.COLUMN)
        qualifier = column.qualifier if column else ""
        old = column.text.removeprefix(qualifier) if column else write(changed.old)
        new = old if changed.new == changed.old else write(changed.new)
        if old.isidentifier() and new.isidentifier():
            new = cased_like(new, old, changed.old)
        if name == slot.ALL_COLUMNS:
            return self._all_columns(bound.get(slot.STAR))
        return {
            slot.NEW_COLUMN: qualifier + new,
            slot.OLD_NAME: old,
            slot.NEW_NAME: new,
            slot.OLD_STRING: f"'{changed.old}'",
            slot.NEW_STRING: f"'{changed.new}'",
            slot.OLD_TYPE: changed.old_type and self._write(changed.old_type.lower(), {}),
            slot.TABLE_NAME: write(changed.table),
        }.get(name)

    def _all_columns(self, star: Token | None) -> str:
        """A star on a line of its own becomes a column a line."""
        text, separator = self._tree.text, ", "
        if star:
            indent = text[text.rfind("\n", 0, star.start) + 1 : star.start]
            if not indent.strip():
                separator = f",{line_end(text)}{indent}"
        qualifier = star.qualifier if star else ""
        return separator.join(self._changed.all_columns(qualifier, self._write("as", {})))

    def _uses_column(self, item: ClauseItem) -> bool:
        """Whether the item uses the column, other than in a subquery, which has its own items."""
        tokens = item.tokens
        is_query = any(token.key == "select" for token in tokens)
        return not is_query and slot.COLUMN in map(self._changed.anchor, tokens)

    def _removal(self, items: list[ClauseItem], index: int) -> Splice:
        """The item with one separator, or with its keyword if it is the clause's only one."""
        item, text = items[index], self._tree.text
        start, end = item.tokens[0].start, item.tokens[-1].end
        if index + 1 < len(items) and items[index + 1].continues:
            return Splice(start, items[index + 1].tokens[0].start, "")
        if item.lead is None:
            return Splice(start, end, "")
        between = text[item.lead.end : start]
        if item.continues and between.strip():  # a comment on the item before
            return Splice(item.lead.start, end, between)
        head = text[: item.lead.start]
        follows_comment = "--" in head.rstrip().rpartition("\n")[2]
        return Splice(len(head if follows_comment else head.rstrip()), end, "")

    def _has_syntax(self, shape: EditShape) -> bool:
        """Whether the dialect is known to have the shape's syntax.

        The proof cannot tell: its parser reads `x::int` and `* rename` in any dialect.
        """
        family = self._changed.rules.family
        # MySQL casts only to a few types of its own.
        if family == "mysql" and slot.OLD_TYPE in map(str.strip, shape.after):
            return False
        return shape.dialect in (None, family)

    def _match(
        self, lesson: Lesson, tokens: list[Token], splice: Splice, after: str
    ) -> LessonMatch:
        text, start, end = self._tree.text, tokens[0].start, tokens[-1].end
        edit = LearnedEdit(
            lesson=lesson.shape.id,
            occasion=lesson.shape.occasion,
            origin=lesson.origin,
            line=line_of(text, start),
            before=text[start:end],
            after=after,
        )
        return LessonMatch(
            edit,
            splice,
            last_line=line_of(text, end),
            wraps_table=lesson.shape.before[0] == slot.TABLE,
            is_runnable=self._has_syntax(lesson.shape) and not slot.SLOT.search(after),
        )


def _may_stand(first_piece: str, item: ClauseItem, position: int) -> bool:
    """Whether an expression or a subquery may stand here.

    The proof's parser is lenient: it reads one also where engines want a name.
    """
    if first_piece == slot.TABLE:
        return item.clause in ("from", "join") and position == 0
    is_alias = position > 0 and item.tokens[position - 1].key == "as"
    is_target = item.clause == "set" and position == 0
    return not (is_alias or is_target or item.clause in ("names", "insert", "update", "delete"))
