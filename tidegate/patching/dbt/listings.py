"""Edits for a template in which a macro lists the changed table's columns."""

import re
from collections.abc import Iterator, Mapping, Sequence

from tidegate.code.dbt.instrument import Excerpt
from tidegate.code.dbt.macros import BUILT_IN
from tidegate.code.dbt.traced import TracedSpan, TracedStr, plain, traced_spans
from tidegate.code.edits import Splice, apply_splices
from tidegate.code.words import Words
from tidegate.core.changes import Rename

_STAR_CALL = re.compile(r"\bstar\s*\((.*?[^\s,])[\s,]*\)\s*-?}}\Z", re.S)
# Our stand-ins for these write what dbt's own macros write. The others' SQL is made up.
_FAITHFUL = {"cast(", " as ", ")", "'"}
_TYPE_MACROS = {
    "text": "string",
    "timestamp": "timestamp",
    "float": "float",
    "numeric(28, 6)": "numeric",
    "bigint": "bigint",
    "integer": "int",
    "boolean": "boolean",
}


def listings(template: Excerpt, before: str, after: Sequence[str]) -> list[TracedSpan]:
    """The template's `{{ expressions }}` whose text in `before` is in no statement of `after`."""
    kept = {(at, text[start:end]) for text in after for start, end, at in traced_spans(text)}
    found = [
        piece
        for piece in traced_spans(before)
        if piece.origin.kind == "expression"
        and piece.origin.file == template.file
        and (piece.origin, before[piece.start : piece.end]) not in kept
    ]
    return [
        piece
        for piece in found
        if not any(
            other != piece and other.start <= piece.start and piece.end <= other.end
            for other in found
        )
    ]


def as_stars(text: str, lists: Sequence[TracedSpan]) -> str:
    """Put `*` for each list of whatever columns there are, which the SQL patcher understands."""
    stars = [Splice(start, end, "*".ljust(end - start)) for start, end, _ in lists if start < end]
    return TracedStr(apply_splices(plain(text), stars), traced_spans(text))


def spelt_as_listed(edit: Splice, text: str, lists: Sequence[TracedSpan]) -> Splice:
    """Spell the name that an edit restores as the macro did, which may have changed its case."""
    alias = re.search(r"(?i)\bas (\w+)$", edit.text)
    listed = " ".join(text[start:end] for start, end, _ in lists)
    if alias and (spellings := [each[0] for each in Words([alias[1]]).find(listed)]):
        return Splice(edit.start, edit.end, edit.text[: alias.start(1)] + spellings[-1])
    return edit


def rename_arguments(
    template: Excerpt, lists: Sequence[TracedSpan], renames: Sequence[Rename]
) -> Iterator[Splice]:
    """Add `rename=` to calls of `dbt_utils.star`, which recent versions accept."""
    for _, _, origin in lists:
        span = origin.start - template.start, origin.end - template.start
        if call := _STAR_CALL.search(template.text, *span):
            end = template.start + call.end(1)
            yield Splice(end, end, rename_argument(renames))


def rename_argument(renames: Sequence[Rename]) -> str:
    """The argument with which `dbt_utils.star` gives the columns their old names."""
    return f", rename={ {each.new_name: each.column for each in renames}!r}"


def written_out(
    text: str, piece: TracedSpan, edits: Sequence[Splice], calls: Mapping[str, str]
) -> str | None:
    """Template text that gives the piece's SQL with the edits; None if there is no such text.

    `calls` has the `ref` or `source` call for each relation's rendered name.
    """
    splices = list(edits)
    for start, end, origin in traced_spans(text):
        if origin.file == BUILT_IN and piece.start <= start and end <= piece.end:
            if kind := _TYPE_MACROS.get(text[start:end]):
                splices.append(Splice(start, end, f"{{{{ dbt.type_{kind}() }}}}"))
            elif text[start:end] not in _FAITHFUL:
                return None
    if re.search("{[{%#]", text[piece.start : piece.end]):
        return None
    splices.sort(key=lambda splice: (splice.start, splice.end))
    sql = apply_within(text[piece.start : piece.end], piece.start, splices)
    for name, call in calls.items():
        sql = f"{{{{ {call} }}}}".join(re.split(rf"(?<![\w.]){re.escape(name)}(?![\w.])", sql))
    # Neither a placeholder nor a table's name in one environment may end up in the file.
    return None if re.search(r"tidegate_|\b(from|join)\s+\S+\.", sql, re.I) else sql


def apply_within(text: str, start: int, splices: Sequence[Splice]) -> str:
    """Apply splices to a text that stands at `start` of what their offsets count."""
    return apply_splices(text, [each.shifted(-start) for each in splices])
