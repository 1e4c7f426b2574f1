"""Makes one result for a file that several dbt projects hold."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tidegate.code.dbt.traced import Excerpt
from tidegate.code.edits import disjoint
from tidegate.code.problems import Problem
from tidegate.core.findings import FindingKind
from tidegate.patching.dbt.macro_edits import MacroEdits
from tidegate.patching.patcher import FileResult

_DISAGREE = "Several dbt projects use this file, and no one edit of it suits them all."


def agree_on(projects: Sequence[MacroEdits]) -> None:
    """Take back the edits of each macro for which the projects that call it need different ones."""
    left: set[Excerpt] = set()
    while disputed := _disputed(projects) - left:
        left |= disputed
        for each in projects:
            each.leave(left)


def _disputed(projects: Sequence[MacroEdits]) -> set[Excerpt]:
    wanted = defaultdict(set)
    for project in projects:
        for macro, edits in project.decided.items():
            wanted[macro].add(edits)
    return {macro for macro, options in wanted.items() if len(options) > 1}


def for_template(results: Sequence[FileResult]) -> FileResult:
    """Each project runs all of a template, so all must need the same edit."""
    return _combined(results, agree=len({frozenset(each.splices) for each in results}) == 1)


def for_properties(results: Sequence[FileResult]) -> FileResult:
    """Each project may know other entries of a YAML file, so their edits add up."""
    splices = FileResult.combined(results).splices
    return _combined(results, agree=bool(disjoint(splices)))


def for_macros(results: Sequence[FileResult]) -> FileResult:
    """A macro that one project does not call is no problem if another has checked it."""
    problems = (p for p in results[0].problems if all(p in each.problems for each in results))
    return replace(FileResult.combined(results), problems=tuple(problems))


def _combined(results: Sequence[FileResult], *, agree: bool) -> FileResult:
    result = FileResult.combined(results)
    if agree or result.problems or not result.splices:
        return result
    problem = Problem.breaks(FindingKind.COLUMN, result.splices[0].start, _DISAGREE)
    return replace(result, splices=(), problems=(problem,))
