"""Carries a move's edits from assembled texts back into the source that writes them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from tidegate.code.edits import Splice, apply_splices, disjoint
from tidegate.code.embedded.masking import mask
from tidegate.code.embedded.text import Chars, TooComplex
from tidegate.code.problems import Unparsable
from tidegate.code.source_map import SourceMap
from tidegate.patching.moving.sql import SqlMover, Style
from tidegate.patching.patcher import FileResult

_SHARED = "Its text is shared with other code, or written elsewhere."


@dataclass(frozen=True)
class Assembled:
    """One text that a source gives, and how to patch it."""

    text: SourceMap
    patch: Callable[[Style], FileResult] = lambda _: FileResult()
    may_follow: bool = False
    """Whether it may change with the others, as a message or an exported constant may."""


def as_sql(mover: SqlMover, chars: Chars, *, has_refs: bool = False) -> Assembled:
    """A text as SQL, with its unknown parts masked."""
    masked = mask(chars, mover.relocation.old, family=mover.dialects[0].family)
    return rendered(mover, masked.source_map, has_refs=has_refs)


def rendered(mover: SqlMover, text: SourceMap, *, has_refs: bool = False) -> Assembled:
    """Rendered SQL. With `has_refs`, a name that the source does not spell is left to its `ref`."""

    def is_ours(offset: int) -> bool:
        around = (each for each in text.slices if each.start <= offset < each.end)
        return not has_refs or any(each.is_literal and each.escape for each in around)

    return Assembled(text, partial(mover.patch, text.text, is_ours=is_ours))


def carried(
    mover: SqlMover, source: str, assemble: Callable[[str], Iterable[Assembled]]
) -> FileResult:
    """Edit a source so that it gives each text as patched, and every other text as before."""
    texts = list(assemble(source))
    # An edit goes into the constant that holds a name, or else in place of the field that uses it.
    for edit_names, style in product((True, False), Style):
        results = [each.patch(style) for each in texts]
        pairs = list(zip(texts, results, strict=True))
        problems = [
            problem.at(each.text.source_offset(problem.offset))
            for each, result in pairs
            for problem in result.problems
        ]
        whole = replace(FileResult.combined(results), splices=(), problems=tuple(problems))
        if problems or not any(each.splices for each in results):
            return whole
        mapped = [
            each.text.to_source([splice], edit_names=edit_names and splice.start < splice.end)
            for each, result in pairs
            for splice in result.splices
        ]
        splices = disjoint([each for edit in mapped for each in edit or ()])
        if all(mapped) and splices and _gives(pairs, source, splices, assemble):
            return replace(whole, splices=splices)
    places = (each.text.source_offset(r.splices[0].start) for each, r in pairs if r.splices)
    return replace(whole, problems=tuple(mover.relocation.by_hand(at, _SHARED) for at in places))


def _gives(
    wanted: Sequence[tuple[Assembled, FileResult]],
    source: str,
    splices: Sequence[Splice],
    assemble: Callable[[str], Iterable[Assembled]],
) -> bool:
    try:
        edited = list(assemble(apply_splices(source, splices)))
    except (Unparsable, TooComplex):
        return False
    return len(edited) == len(wanted) and all(
        before.may_follow or after.text.text == apply_splices(before.text.text, result.splices)
        for (before, result), after in zip(wanted, edited, strict=True)
    )


def shifted(result: FileResult, by: int) -> FileResult:
    """A result for a piece of a file, as one for the file."""
    return replace(
        result,
        splices=tuple(each.shifted(by) for each in result.splices),
        problems=tuple(each.at(each.offset + by) for each in result.problems),
    )
