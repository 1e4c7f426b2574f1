"""The benchmark's figures, as Markdown."""

from collections.abc import Iterator, Mapping, Sequence

from tests.benchmarks.mutation.outcomes import Outcome, Tally, Verdict
from tests.benchmarks.mutation.subject import Results

_COLUMNS = (
    "Subject | Mutations | Broken | Fixed | Of those, broad | Handed over | Silently wrong"
    " | Unaffected: untouched | Touched | Handed over | Mutations with no person"
)


def baseline(name: str, results: Results) -> str:
    failed = sorted(path for path, result in results.items() if result.failed)
    empty = sum(not result.failed and not result.row_count for result in results.values())
    lines = [f"{name}: {len(results)} files; {empty} return no rows; {len(failed)} do not run."]
    return "\n".join(lines + [f"  {path}: {results[path].error}" for path in failed])


def table(runs: Mapping[str, Sequence[Outcome]]) -> str:
    """One row for each run's plain mutations, and one for its clashing ones."""
    lines = [f"| {_COLUMNS} |", "|---" * (_COLUMNS.count("|") + 1) + "|"]
    for name, outcomes in runs.items():
        for kind, clashes in (("plain", False), ("clashing", True)):
            tally = Tally(each for each in outcomes if each.mutation.clashes == clashes)
            if tally.mutations:
                lines.append(f"| {name}, {kind} | {' | '.join(_cells(tally))} |")
    return "\n".join(lines)


def exceptions(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """A line for each file that was neither fixed by a small edit nor rightly left alone."""
    for each in outcomes:
        if each.broad or each.verdict not in (Verdict.FIXED, Verdict.UNTOUCHED):
            verdict = each.verdict.value + (" (broad)" if each.broad else "")
            yield f"{verdict}: {each.path}, {each.mutation}. {each.detail}".rstrip()


def _cells(tally: Tally) -> Iterator[str]:
    fixed = tally.verdicts[Verdict.FIXED]
    yield from (str(tally.mutations), str(tally.broken))
    yield from (_share(fixed, tally.broken), _share(tally.broad, fixed))
    yield from (str(tally.verdicts[each]) for each in Verdict if each is not Verdict.FIXED)
    yield _share(tally.no_person, tally.mutations)


def _share(part: int, whole: int) -> str:
    return f"{part} ({part / whole:.1%})" if whole else "0"
