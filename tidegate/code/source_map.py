"""Maps places and edits in rendered text back to the source that wrote it.

dbt's Jinja, Python's strings, LookML and notebooks each collect origins in their own way, and
hand over a `SourceMap`.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tidegate.code.edits import Splice

Escape = Callable[[str], str]
"""Writes text as the source must spell it at some place, such as inside a string literal."""
SliceKind = Literal["text", "name", "item", "field", "tag"]
"""The first three are literals, which hold text. The last two stand for text from elsewhere.

text:  any literal.
name:  a literal of one word, which often has other uses too.
item:  one of several values that its field may hold, so the field is never edited for it.
field: a placeholder such as `{column}`. An edit may go beside it, or take its place.
tag:   a template's `{{ expression }}`. An edit may only go beside it.
"""

_QUOTED_NAME = re.compile(r'"[^"]+"|`[^`]+`|\[[^]]+]')
_EXTENDS_THE_LEFT = (" ", ")", ",", ":")


class Slice(NamedTuple):
    """A span of the rendered text, and the span of the source that wrote it."""

    start: int
    end: int
    source_start: int
    source_end: int
    kind: SliceKind = "text"
    escape: Escape | None = str
    """None if the source cannot be edited here."""

    @property
    def is_literal(self) -> bool:
        return self.kind not in ("field", "tag")

    def source_offset(self, offset: int) -> int:
        """The place in the source of a rendered offset in this slice, or at its end."""
        if offset >= self.end:
            return self.source_end
        is_copy = self.is_literal and self.end - self.start == self.source_end - self.source_start
        return self.source_start + (offset - self.start if is_copy else 0)


@dataclass(frozen=True)
class SourceMap:
    """Rendered text that knows which source text wrote each character.

    Literals do not overlap, and come in the order of the text. Fields and tags may lie over
    them and over each other, the inner ones first.
    """

    text: str
    slices: Sequence[Slice]
    seams: Literal["extend", "left", "cross"] = "extend"
    """What an edit does where two slices meet.

    extend: an insertion stays with the text that it extends, such as before `{% endif %}`.
    left:   an insertion stays with the text before it.
    cross:  as `extend`, but an edit may also reach into the next literal, wherever that is written.
    """

    def source_offset(self, offset: int, default: int = 0) -> int:
        """Where the source writes the character at `offset`, or else the tag that gave it."""
        literal, fields = self._around(offset)
        found = literal or next(iter(fields), None)
        return found.source_offset(offset) if found else default

    def source_after_literal(self, offset: int) -> int | None:
        """Where the source goes on after the character before `offset`, if a literal holds that."""
        literal, _ = self._around(offset - 1)
        return literal.source_offset(offset) if literal else None

    def to_source(
        self, splices: Iterable[Splice], *, edit_names: bool = True
    ) -> list[Splice] | None:
        """Turn edits of the text into edits of the source; None if one has no place there.

        Without `edit_names`, an edit of a name goes beside or in place of the field that brings
        the name in, where there is one.
        """
        mapped: list[Splice] = []
        for splice in splices:
            if splice.start == splice.end:
                found = self._insertion(splice, edit_names)
            else:
                found = self._replacement(splice, edit_names)
            if not found:
                return None
            mapped += found
        return mapped

    def inside_quotes(self, splice: Splice) -> Splice | None:
        """For an edit of one quoted name into another, the same edit without the quotes."""
        old, new = self.text[splice.start : splice.end], splice.text
        if _QUOTED_NAME.fullmatch(old) and _QUOTED_NAME.fullmatch(new) and old[0] == new[0]:
            return Splice(splice.start + 1, splice.end - 1, new[1:-1])
        return None

    def _around(self, offset: int) -> tuple[Slice | None, list[Slice]]:
        """The literal that holds a character, and the fields and tags, the outermost first."""
        around = [each for each in self.slices if each.start <= offset < each.end]
        literal = next((each for each in around if each.is_literal), None)
        return literal, [each for each in reversed(around) if not each.is_literal]

    def _insertion(self, splice: Splice, edit_names: bool) -> list[Splice]:
        at = splice.start
        goes_left = self.seams == "left" or splice.text.startswith(_EXTENDS_THE_LEFT)
        near, far = (at - 1, at) if (goes_left and at) or at == len(self.text) else (at, at - 1)
        literal, fields = self._around(near)
        places: list[tuple[Slice, int]] = []
        if literal and (literal.kind == "text" or edit_names):
            places.append((literal, at))
        if not literal or literal.kind != "item":
            neighbour = self._around(far)[0] if self.seams == "cross" else None
            if neighbour and neighbour.kind == "text":
                places.append((neighbour, at))
            places += [(each, edge) for each in fields for edge in self._edges_at(each, at)]
        for place, offset in places:
            if place.escape:
                start = place.source_offset(offset)
                return [Splice(start, start, place.escape(splice.text))]
        return []

    def _edges_at(self, field: Slice, offset: int) -> list[int]:
        """The ends of a field that lie at `offset`. The space that a macro leaves is ignored."""
        gaps = (self.text[field.start : offset], self.text[offset : field.end])
        return [
            edge
            for edge, gap in zip((field.start, field.end), gaps, strict=True)
            if not gap or (field.kind == "tag" and gap.isspace())
        ]

    def _replacement(self, splice: Splice, edit_names: bool) -> list[Splice]:
        literal, fields = self._around(splice.start)
        if literal and literal.kind != "item":
            keeps_literal = not literal.escape or (literal.kind == "name" and not edit_names)
            for field in fields if keeps_literal else ():
                is_whole = (field.start, field.end) == (splice.start, splice.end)
                if is_whole and field.kind == "field" and field.escape:
                    return [Splice(field.source_start, field.source_end, field.escape(splice.text))]
        if found := self._in_literals(splice):
            return found
        inner = self.inside_quotes(splice)  # a macro may have added the quotes
        return self._replacement(inner, edit_names) if inner else []

    def _in_literals(self, splice: Splice) -> list[Splice]:
        """Write the new text into the first literal, and take the old text out of the others."""
        edits: list[Splice] = []
        position = splice.start
        for each in self.slices:
            if (
                each.is_literal
                and each.escape
                and each.start <= position < min(each.end, splice.end)
            ):
                start, end = each.source_offset(position), each.source_offset(splice.end)
                if edits and edits[-1].end == start:
                    edits[-1] = Splice(edits[-1].start, end, edits[-1].text)
                else:
                    edits.append(Splice(start, end, "" if edits else each.escape(splice.text)))
                position = each.end
        is_allowed = len(edits) == 1 or self.seams == "cross"
        return edits if position >= splice.end and is_allowed else []
