"""Puts lineage, patches and waivers together into the plan that people approve."""

from collections.abc import Iterable, Mapping

from tidegate.catalog.impact.model import Assessment
from tidegate.catalog.lineage import Impact
from tidegate.catalog.model import Dataset
from tidegate.catalog.siblings import by_asset
from tidegate.core.value import digest_of
from tidegate.core.wording import clipped
from tidegate.runs.findings import code_findings, covered_consumers, lineage_findings
from tidegate.runs.keys import normalised
from tidegate.runs.plan import Plan, PlanSummary
from tidegate.runs.repo_change import RepoAnalysis, RepoAnalysisSummary, RepoChange
from tidegate.runs.state import Run

FINDINGS_IN_SUMMARY = 20
_REASON_IN_SUMMARY = 400

Examinations = Mapping[str, RepoAnalysis]
"""By their address in the store."""


def planned_analysis(proposal: RepoChange) -> RepoAnalysisSummary | None:
    """The analysis whose edits are, or are about to be, on the branch."""
    return proposal.latest if proposal.needs_push else proposal.offered


def compose(
    run: Run,
    impact: Impact,
    examinations: Examinations,
    earlier: Plan | None,
    assessment: Assessment | None = None,
) -> Plan:
    latest = [(each, examinations[each.latest.examination]) for each in run.proposals]
    affected = set(assessment.affected if assessment else (c.urn for c in impact.consumers))
    covered = covered_consumers(run, impact, {p.repository: found.report for p, found in latest})
    covered.update(consumer.urn for consumer in impact.consumers if consumer.urn not in affected)
    if earlier:
        affected.update(earlier.affected)
        covered.update(earlier.covered)
    waived = {finding for waiver in run.waivers for finding in waiver.finding_ids}
    findings = [finding for each, found in latest for finding in code_findings(each, found)]
    if run.readers_must_move:
        findings += lineage_findings(impact, covered)
    subject: list[object] = [run.dataset.urn, normalised(run.changes), sorted(affected)]
    # An answer to the plan as it stood before its facts changed must not fit it any more.
    shifts = [run.footing.shifts] if run.footing and run.footing.shifts else []
    return Plan(
        digest=digest_of([*subject, *run.approval_terms(_edits(run, examinations)), *shifts]),
        impact=impact,
        affected=tuple(sorted(affected)),
        covered=tuple(sorted(covered)),
        findings=tuple(finding for finding in findings if finding.id not in waived),
        assessment=assessment,
    )


def _edits(run: Run, examinations: Examinations) -> list[list[str]]:
    """Without line numbers or commits, so that a base that merely moves voids no approval."""
    return [
        [proposal.repository, file.path, *edit]
        for proposal in run.proposals
        if (analysis := planned_analysis(proposal))
        for file in examinations[analysis.examination].report.patched
        for edit in [(each.before, each.after) for each in file.edits]
        or [(file.action, digest_of(file.patched))]
    ]


def summarise(
    dataset: Dataset, proposals: Iterable[RepoChange], plan: Plan, address: str
) -> PlanSummary:
    declined = {each.repository for each in proposals if each.declined}
    assets = by_asset(plan.impact.consumers, dataset.urns).values()
    return PlanSummary(
        address=address,
        digest=plan.digest,
        consumers=len(assets),
        unowned=sum(not any(each.owners for each in siblings) for siblings in assets),
        lineage_complete=plan.impact.complete,
        open_findings=len(plan.findings),
        awaited_findings=sum(1 for each in plan.findings if each.repository not in declined),
        lineage_findings=sum(1 for each in plan.findings if each.repository is None),
        first_findings=tuple(
            finding.replace(reason=clipped(finding.reason, _REASON_IN_SUMMARY), suggestions=())
            for finding in plan.findings[:FINDINGS_IN_SUMMARY]
        ),
    )


def brief(examination: RepoAnalysis, address: str, base: str, commit: str) -> RepoAnalysisSummary:
    report = examination.report
    files = [
        [each.path, digest_of(each.original), digest_of(each.patched)] for each in report.patched
    ]
    return RepoAnalysisSummary(
        base=base,
        commit=commit,
        examination=address,
        files_to_patch=len(report.patched),
        files_for_people=len(report.manual),
        offer=digest_of(files) if examination.may_be_offered else None,
    )
