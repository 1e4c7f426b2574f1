"""Carries an edit of the assembled SQL back to the literals that it was assembled from."""

import re
from collections.abc import Iterable, Iterator

from tidegate.code.edits import Splice
from tidegate.code.embedded.text import Char, Chars, Site, spell

_QUOTED = re.compile(r'"[^"]+"|`[^`]+`|\[[^]]+]')


def to_source(
    chars: Chars, splices: Iterable[Splice], *, edit_names: bool
) -> tuple[Splice, ...] | None:
    """None if the source does not write some of the text.

    A constant that holds a name often has other uses, so without `edit_names` the edit goes
    around or in place of the field that brings it in, where there is one.
    """
    mapped: list[Splice] = []
    for splice in splices:
        for part in _narrowed(spell(chars[splice.start : splice.end]), splice):
            edit = _insertion if part.start == part.end else _replacement
            if not (found := edit(chars, part, edit_names)):
                return None
            mapped += found
    return tuple(mapped)


def _narrowed(old: str, splice: Splice) -> Iterator[Splice]:
    """The same edit, without the text that it leaves as it is."""
    new = splice.text
    kept = list(re.finditer(rf'(?<![\w"`(]){re.escape(old)}(?![\w"`])', new)) if old else []
    if kept:
        before, after = new[: kept[-1].start()], new[kept[-1].end() :]
        if before:
            yield Splice(splice.start, splice.start, before)
        if after:
            yield Splice(splice.end, splice.end, after)
    elif _QUOTED.fullmatch(old) and _QUOTED.fullmatch(new) and old[0] == new[0]:
        yield Splice(splice.start + 1, splice.end - 1, new[1:-1])
    else:
        yield splice


def _insertion(chars: Chars, splice: Splice, edit_names: bool) -> list[Splice]:
    sides = [(char, "end") for char in chars[max(splice.start - 1, 0) : splice.start]]
    sides += [(char, "start") for char in chars[splice.start : splice.start + 1]]
    # At a seam, an insertion stays with the text that it extends.
    if not splice.text.startswith((" ", ")", ",", ":")):
        sides.reverse()
    places: list[tuple[Char | Site, str]] = []
    anchor, edge = sides[0]
    if anchor.kind == "text" or edit_names:
        places.append((anchor, edge))
    if anchor.kind != "item":
        places += [(char, side) for char, side in sides[1:] if char.kind == "text"]
        if anchor.site and all(char.site != anchor.site for char, _ in sides[1:]):
            places.append((anchor.site, edge))
    for place, side in places:
        if place.quoting is not None:
            offset = place.start if side == "start" else place.end
            return [Splice(offset, offset, escaped(splice.text, place.quoting))]
    return []


def _replacement(chars: Chars, splice: Splice, edit_names: bool) -> list[Splice]:
    inside = chars[splice.start : splice.end]
    around = chars[max(splice.start - 1, 0) : splice.start] + chars[splice.end : splice.end + 1]
    first, site = inside[0], inside[0].site
    if (
        site
        and site.quoting is not None
        and first.kind != "item"
        and (first.quoting is None or (first.kind == "name" and not edit_names))
        and all(char.site == site for char in inside)
        and all(char.site != site for char in around)
    ):
        return [Splice(site.start, site.end, escaped(splice.text, site.quoting))]
    if any(char.quoting is None for char in inside):
        return []
    runs = [Splice(first.start, first.end, escaped(splice.text, first.quoting or ""))]
    for char in inside[1:]:
        if char.start == runs[-1].end:
            runs[-1] = Splice(runs[-1].start, char.end, runs[-1].text)
        else:
            runs.append(Splice(char.start, char.end, ""))
    return runs


def escaped(text: str, quoting: str) -> str:
    """`text` as it is written inside a Python literal that opens with `quoting`."""
    if "f" in quoting:
        text = text.replace("{", "{{").replace("}", "}}")
    if not quoting or "r" in quoting:
        return text
    quote = quoting[-1]
    text = text.replace("\\", "\\\\")
    if quoting.endswith(quote * 3):
        return text
    return text.replace(quote, "\\" + quote).replace("\n", "\\n").replace("\r", "\\r")
