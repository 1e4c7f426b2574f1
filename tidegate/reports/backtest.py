"""What `backtest` found: the commits that would have been blocked, and why."""

from collections import Counter
from collections.abc import Sequence

from tidegate.checking.results import CheckedCommit
from tidegate.core.prose import Bullets, Heading, Line, Prose
from tidegate.core.wording import clipped, count
from tidegate.reports.check import findings_of

_MOST_FINDINGS = 4
_LONGEST_SUBJECT = 70
_PASSED = {
    "breaks": "with an accepted break",
    "unknown": "with something undecided",
    "changes": "with changed values or rows",
    "unaffected": "with no effect on a consumer",
    "harmless": "with no change to a table",
}


def blocked_prose(checked: CheckedCommit) -> Prose:
    """Say why a commit would have been blocked."""
    findings = findings_of([each for each in checked.report.consumers if each.blocks])
    lines: list[Line] = findings[:_MOST_FINDINGS]
    if rest := findings[_MOST_FINDINGS:]:
        lines.append((f"and {count(len(rest), 'more finding')}",))
    title = f"{checked.commit[:10]} {checked.date} {clipped(checked.subject, _LONGEST_SUBJECT)}"
    return (Heading(title), Bullets(tuple(lines)))


def totals_prose(commits: Sequence[CheckedCommit]) -> Prose:
    """Count the commits by what the check would have said."""
    passed = Counter(each.report.verdict for each in commits if not each.report.blocks)
    blocked = len(commits) - passed.total()
    return (
        Heading(f"{blocked:,} of {count(len(commits), 'commit')} would have been blocked"),
        Bullets(
            tuple((f"{n:,} passed {_PASSED[verdict]}",) for verdict, n in passed.most_common())
        ),
    )
