"""Carries places and edits in rendered SQL back to the template."""

import re
from collections.abc import Iterable

from tidegate.code.dbt.instrument import Excerpt
from tidegate.code.dbt.traced import Origin, Piece, pieces_of
from tidegate.code.edits import Splice

_QUOTED = re.compile(r'"[^"]+"|`[^`]+`|\[[^]]+]')


def offset_in(template: Excerpt, rendered: str, offset: int) -> int | None:
    around = [each for each in _own(template, rendered) if each.start <= offset < each.end]
    for piece in around:
        if piece.origin.kind != "expression":
            return piece.origin.start + offset - piece.start
    return around[-1].origin.start if around else None


def foreign_origin(template: Excerpt, rendered: str, offset: int) -> Origin | None:
    """The place in another file, such as a macro's, that wrote the character at `offset`."""
    for start, end, origin in pieces_of(rendered):
        if start <= offset < end and origin.file not in (template.file, ""):
            return origin._replace(start=origin.start + offset - start)
    return None


def map_splices(template: Excerpt, rendered: str, splices: Iterable[Splice]) -> list[Splice] | None:
    """None if the template does not itself write some of the text to be edited."""
    pieces = _own(template, rendered)
    mapped = [_map(template, pieces, rendered, splice) for splice in splices]
    return None if None in mapped else [splice for splice in mapped if splice]


def _own(template: Excerpt, rendered: str) -> list[Piece]:
    end = template.start + len(template.text)
    return [
        piece
        for piece in pieces_of(rendered)
        if piece.origin.file == template.file and template.start <= piece.origin.start < end
    ]


def _map(template: Excerpt, pieces: list[Piece], rendered: str, splice: Splice) -> Splice | None:
    holding = [each for each in pieces if each.start <= splice.start and splice.end <= each.end]
    if splice.start == splice.end:
        # At a seam, such as before {% endif %}, an insertion stays with the text that it extends.
        follows = splice.text.startswith((" ", ")", ",", ":"))
        holding = [
            each for each in holding if splice.start != (each.start if follows else each.end)
        ]
    for piece in holding:
        origin = piece.origin
        if origin.kind == "expression":
            continue
        shift = origin.start - piece.start
        text = splice.text
        if origin.kind == "string":
            quote = template.text[origin.start - template.start - 1]
            text = text.replace("\\", "\\\\").replace(quote, "\\" + quote)
        return Splice(splice.start + shift, splice.end + shift, text)
    if splice.start == splice.end:
        for piece in reversed(holding):
            if not rendered[piece.start : splice.start].strip():
                return Splice(piece.origin.start, piece.origin.start, splice.text)
            if not rendered[splice.end : piece.end].strip():
                return Splice(piece.origin.end, piece.origin.end, splice.text)
        return None
    return _map_inner(template, pieces, rendered, splice)


def _map_inner(
    template: Excerpt, pieces: list[Piece], rendered: str, splice: Splice
) -> Splice | None:
    """Try again without what the edit leaves the same, such as quotes that a macro added."""
    old, new = rendered[splice.start : splice.end], splice.text
    if _QUOTED.fullmatch(old) and _QUOTED.fullmatch(new) and old[0] == new[0]:
        return _map(template, pieces, rendered, Splice(splice.start + 1, splice.end - 1, new[1:-1]))
    return None
