"""What needs a person: code that was not repaired, and consumers whose code we cannot see."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from tidegate.catalog.impact.code_readings import CodeReadings
from tidegate.catalog.lineage import Consumer, Impact
from tidegate.core.findings import Certainty, FindingKind
from tidegate.core.value import digest_of
from tidegate.patching.model import Finding, PatchReport
from tidegate.runs.plan import RunFinding
from tidegate.runs.repo_change import RepoAnalysis, RepoChange
from tidegate.runs.state import Run


def code_findings(proposal: RepoChange, latest: RepoAnalysis) -> Iterator[RunFinding]:
    """Broken references on the base branch that no pull request is on its way to repair."""
    unrepaired = _why_unrepaired(proposal, latest)
    for file in latest.report.files:
        findings = file.findings
        if file.status == "patched":
            findings = tuple(
                Finding(
                    line=edit.line,
                    reason=unrepaired,
                    code=edit.before.strip(),
                    kind=FindingKind.COLUMN,
                    certainty=Certainty.BREAKS,
                )
                for edit in file.edits
                if unrepaired
            )
        seen: Counter[str] = Counter()
        for finding in findings:
            # Named by the line's text, so that a waiver outlasts edits above it.
            seen[finding.code] += 1
            yield RunFinding(
                id=_finding_id(proposal.repository, file.path, finding.code, seen[finding.code]),
                reason=finding.reason,
                repository=proposal.repository,
                path=file.path,
                line=finding.line,
                suggestions=finding.suggestions,
            )


def _why_unrepaired(proposal: RepoChange, latest: RepoAnalysis) -> str | None:
    if proposal.is_merged:
        return "This is still broken after the merge."
    if proposal.is_closed:
        return "This is still broken: the pull request was closed unmerged."
    if latest.objection:
        return f"The edit was held back because {latest.objection}"
    if proposal.taken_over and not proposal.is_open:
        return f"The edit was held back: somebody else has a branch named {proposal.branch}."
    return None


def lineage_findings(impact: Impact, covered: Collection[str]) -> Iterator[RunFinding]:
    """One finding per direct consumer outside the repositories, and one for a partial walk.

    A rename is absorbed at the first hop, so consumers further down need nobody.
    """
    reported = set(covered)
    for consumer in impact.consumers:
        if consumer.direct and reported.isdisjoint((consumer.urn, *consumer.siblings)):
            reported.add(consumer.urn)
            yield RunFinding(
                id=_finding_id(consumer.urn), reason=_why_outside(consumer), urn=consumer.urn
            )
    if not impact.complete:
        reason = f"Lineage is partial, so there may be other consumers. {' '.join(impact.gaps[:3])}"
        yield RunFinding(id=_finding_id("lineage"), reason=reason)


def _why_outside(consumer: Consumer) -> str:
    if consumer.ghost:
        return "Lineage says that it reads the table, but DataHub knows nothing else about it."
    reads = "the table" if consumer.precision == "dataset" else "a changed column"
    return f"It reads {reads}, and its code is in no configured repository."


def covered_consumers(run: Run, impact: Impact, reports: Mapping[str, PatchReport]) -> set[str]:
    """The direct consumers whose code the patcher has read."""
    readings = CodeReadings(run.dataset, impact, reports, run.columns)
    return {each.urn for each in impact.consumers if each.direct and readings.has_code_of(each)}


def _finding_id(*identity: object) -> str:
    return f"f-{digest_of(identity)[:8]}"
