"""Turns problems into the verdict on a file."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tidegate.checking.results import VERDICTS, ConsumerFile, Verdict
from tidegate.code.dbt.messages import in_plain_words
from tidegate.code.problems import Problem
from tidegate.core.findings import Certainty
from tidegate.patching.file_patches import finding_for
from tidegate.patching.model import Finding

_VERDICTS: dict[Certainty, Verdict] = {
    Certainty.BREAKS: "breaks",
    Certainty.UNKNOWN: "unknown",
    Certainty.CHANGES: "changes",
}


def consumer_with(path: str, findings: Sequence[Finding]) -> ConsumerFile:
    """A file with the verdict of its worst finding; unaffected if it has none."""
    verdict = _worst(_VERDICTS[each.certainty] for each in findings)
    return ConsumerFile(path=path, verdict=verdict, findings=tuple(findings))


def findings_in(text: str, problems: Iterable[Problem]) -> list[Finding]:
    """The problems of a file's text, as the report shows them."""
    findings = (finding_for(text, each) for each in problems)
    return [each.replace(reason=in_plain_words(each.reason)) for each in findings]


def by_file(consumers: Iterable[ConsumerFile]) -> tuple[ConsumerFile, ...]:
    """One entry for each file, with its worst verdict, the worst files first."""
    groups = defaultdict(list)
    for each in consumers:
        groups[each.path].append(each)
    merged = map(_merged, groups.values())
    return tuple(sorted(merged, key=lambda each: (VERDICTS.index(each.verdict), each.path)))


def _merged(group: Sequence[ConsumerFile]) -> ConsumerFile:
    verdict = _worst(each.verdict for each in group)
    findings = {finding for each in group for finding in each.findings}
    risky = [each for each in group if each.verdict == "unknown" and each.at_risk]
    # Accepting these causes must leave nothing that blocks.
    blocking = [each for each in group if each.verdict == "breaks"] + risky
    deciding = blocking or [each for each in group if each.verdict == verdict]
    exposures = tuple(dict.fromkeys(one for each in deciding for one in each.exposures))
    dropped = tuple(dict.fromkeys(one for each in deciding for one in each.lost_columns))
    return ConsumerFile(
        path=group[0].path,
        verdict=verdict,
        findings=tuple(sorted(findings, key=lambda each: (each.line, each.reason))),
        reads=_all_of(each.reads for each in group),
        builds=_all_of(each.builds for each in group),
        causes=_all_of(each.causes for each in deciding),
        exposures=exposures if all(each.exposures for each in deciding) else (),
        lost_columns=dropped if all(each.lost_columns for each in deciding) else (),
        at_risk=verdict == "unknown" and bool(risky),
    )


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    return VERDICTS[min(map(VERDICTS.index, verdicts), default=-1)]


def _all_of(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted({name for names in lists for name in names}))
