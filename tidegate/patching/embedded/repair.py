"""Chooses one edit for each broken query, such that together they change nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from tidegate.code.edits import Splice
from tidegate.code.embedded.text import Chars, text_of
from tidegate.code.problems import Problem
from tidegate.core.findings import FindingKind
from tidegate.patching.embedded.analysis import EmbeddedSqlAnalysis, EmbeddedSqlAnalyzer
from tidegate.patching.patcher import FileResult

_MAX_ATTEMPTS = 8
_NO_EDIT = (
    "The change breaks the query here, and no edit of its strings could be proved: "
    "they are shared with other code, or written in another file."
)
_METHOD = (
    "The SQL was assembled from the source before and after the edit. With every name resolved "
    "to its source it is the same query, and no other string changes."
)
_ASSUMPTION = " What is filled in at run time, where a value stands, was taken to be a value."

Reassemble = Callable[[Sequence[Splice]], Sequence[Chars] | None]
"""The same texts, in the same order, from the edited source. None if that no longer parses."""


@dataclass(frozen=True)
class AssembledText:
    """One text that the source builds, and what the change does to it."""

    chars: Chars
    analysis: EmbeddedSqlAnalysis | None
    """None if it is not SQL."""


def repair(
    analyzer: EmbeddedSqlAnalyzer, texts: Sequence[AssembledText], reassemble: Reassemble
) -> FileResult:
    """Edit the source so that every broken query is repaired and no other text changes."""
    result = _choose_edits(analyzer, texts, reassemble)
    analyses = [text.analysis for text in texts if text.analysis]
    return replace(
        result,
        reads_table=bool(result.problems) or any(each.reads_table for each in analyses),
        builds=tuple(dict.fromkeys(name for each in analyses for name in each.builds)),
    )


def _choose_edits(
    analyzer: EmbeddedSqlAnalyzer, texts: Sequence[AssembledText], reassemble: Reassemble
) -> FileResult:
    analyses = {index: text.analysis for index, text in enumerate(texts) if text.analysis}
    if problems := tuple(problem for each in analyses.values() for problem in each.problems):
        return FileResult(problems=problems)
    left = {i: list(each.repairs) for i, each in analyses.items() if each.broken_at is not None}
    if not left:
        return FileResult()
    failing = [index for index, repairs in left.items() if not repairs]
    for _ in range(_MAX_ATTEMPTS):
        if not all(left.values()):
            break
        chosen = {index: repairs[0].splices for index, repairs in left.items()}
        splices = tuple(dict.fromkeys(splice for edit in chosen.values() for splice in edit))
        failing = _clashing(chosen) or _unproved(analyzer, texts, chosen, reassemble(splices))
        if not failing:
            assumed = any(analyses[index].assumes_values for index in left)
            return FileResult(
                splices=splices,
                assurance="checked" if assumed else "proved",
                method=_METHOD + _ASSUMPTION * assumed,
                broad=any(repairs[0].broad for repairs in left.values()),
            )
        for index in failing:
            del left[index][0]
    offsets = (analyses[index].broken_at or 0 for index in failing)
    problems = tuple(Problem.breaks(FindingKind.COLUMN, at, _NO_EDIT) for at in offsets)
    return FileResult(problems=problems)


def _clashing(chosen: dict[int, tuple[Splice, ...]]) -> list[int]:
    splices = sorted({s for edit in chosen.values() for s in edit}, key=lambda s: (s.start, s.end))
    clashes = {
        splice for pair in pairwise(splices) if pair[0].end > pair[1].start for splice in pair
    }
    return [index for index, edit in chosen.items() if clashes.intersection(edit)]


def _unproved(
    analyzer: EmbeddedSqlAnalyzer,
    texts: Sequence[AssembledText],
    chosen: dict[int, tuple[Splice, ...]],
    edited: Sequence[Chars] | None,
) -> list[int]:
    """The queries whose edits break a text, their own or another."""
    if edited is None or len(edited) != len(texts):
        return list(chosen)
    # A message that quotes a whole query may change with it.
    quoted = {text_of(texts[index].chars): text_of(edited[index]) for index in chosen}
    failing: set[int] = set()
    for index, (text, after) in enumerate(zip(texts, edited, strict=True)):
        if text.analysis and text.analysis.reads_table:
            is_sound = analyzer.is_equivalent(text.analysis, after)
        else:
            old, new = text_of(text.chars), text_of(after)
            is_sound = old == new or any(old.replace(*pair) == new for pair in quoted.items())
        if not is_sound:
            edges = {edge for char in text.chars for edge in (char.start, char.end)}
            touching = {i for i, edit in chosen.items() if any(s.start in edges for s in edit)}
            failing |= touching | ({index} & chosen.keys()) or chosen.keys()
    return sorted(failing)
