"""Draws up a finished run's decision. What differs between the kinds comes from their voices."""

from collections.abc import Iterable, Iterator, Sequence

from tidegate.catalog.fingerprints.model import CatalogFingerprint
from tidegate.catalog.impact.model import Risk, ValidationCheck
from tidegate.catalog.siblings import by_asset
from tidegate.core.changes import Rename
from tidegate.core.urns import short_name
from tidegate.core.wording import clipped, count, listed
from tidegate.reports.kinds import presenter_of
from tidegate.reports.sections import pull_request_state
from tidegate.runs.decisions.model import Decision, DecisionLink, RecordedAnswer
from tidegate.runs.plan import Plan
from tidegate.runs.repo_change import RepoAnalysis
from tidegate.runs.state import Ending, Run, State

_MOST_ITEMS = 100
_MOST_PER_FACTOR = 10
_LONGEST_TEXT = 600
_LONGEST_RATIONALE = 6000

Merged = Sequence[tuple[str, RepoAnalysis]]
"""Each merged pull request, as repository#number, and what it offered."""


def columns_of(run: Run) -> tuple[str, ...]:
    old = [each.column for each in (*run.changes, *run.ambiguities)]
    new = [each.new_name for each in run.changes if isinstance(each, Rename)]
    return tuple(dict.fromkeys((*old, *new)))


def decision_of(
    run: Run,
    ending: Ending,
    plan: Plan | None,
    merged: Merged,
    facts: CatalogFingerprint,
    terms: Iterable[str],
) -> Decision:
    """`terms` are those that the columns had at the start: a dropped one has none at the end."""
    voice, assessment = presenter_of(run), plan.assessment if plan else None
    evidence = [
        *voice.evidence(),
        *_failing_assertions(facts),
        *(_of_the_plan(run, plan) if plan else ()),
        *_of_merges(run, merged),
    ]
    is_blocked = ending.state == State.BLOCKED and bool(voice.blocks())
    answers = _answers(run)
    # A block's reason ends in a command to type, which is no ground for the decision.
    reasons = voice.blocks() if is_blocked else (ending.reason,)
    grounds = [*reasons, *(voice.grounds(plan) if plan else ()), *_who_agreed(answers)]
    return Decision(
        run_id=run.id,
        kind=run.key.kind,
        title=voice.heading(),
        dataset=run.dataset.urn,
        table=run.dataset.table,
        changes=run.changes,
        columns=columns_of(run),
        terms=tuple(sorted({*terms, *facts.terms}))[:_MOST_ITEMS],
        verdict=ending.state,
        rationale=clipped(" ".join(grounds), _LONGEST_RATIONALE),
        evidence=tuple(_worst_first(evidence)),
        risk=_bounded(assessment.risk) if assessment else None,
        requested_by=run.requested_by,
        required_approvers=_few(voice.required_approvers(plan)) if plan else (),
        answers=answers,
        links=tuple(_links(run)),
        incident=run.key.incident_urn if is_blocked else None,
        facts=facts,
        decided_at=run.updated_at,
        review_by=run.updated_at + run.policy.timing.review,
        audit=run.chain,
    )


def _failing_assertions(facts: CatalogFingerprint) -> Iterator[ValidationCheck]:
    for each in facts.by_name["assertions"].items:
        if each.state == "failing":
            yield ValidationCheck(name="assertion", outcome="failed", detail=each.name or each.key)


def _of_the_plan(run: Run, plan: Plan) -> Iterator[ValidationCheck]:
    impact = plan.impact
    assets = by_asset(impact.consumers, run.dataset.urns)
    walk = "The walk was complete." if impact.complete else " ".join(impact.gaps[:3])
    yield ValidationCheck(
        name="lineage",
        outcome="passed" if impact.complete else "inconclusive",
        detail=f"{count(len(assets), 'asset')} downstream. {walk}",
    )
    yield from plan.assessment.validation if plan.assessment else ()
    for finding in plan.findings:
        yield ValidationCheck(name=finding.place, outcome="inconclusive", detail=finding.reason)


def _of_merges(run: Run, merged: Merged) -> Iterator[ValidationCheck]:
    phases = presenter_of(run).phases_by_pull_request()
    for number, examination in merged:
        pull = f"{number} ({phases[number]})" if number in phases else number
        files = examination.report.patched
        proved = sum(file.assurance == "proved" for file in files)
        detail = f"{count(len(files), 'file')} edited, {proved:,} with a proof."
        yield ValidationCheck(name=f"edits in {pull}", outcome="passed", detail=detail)
        if verification := examination.verification:
            yield ValidationCheck(
                name=f"verify in {pull}",
                outcome="passed" if verification.passed else "failed",
                detail=verification.summary,
            )
        for check in examination.checks:
            yield check.replace(name=f"{check.name} in {pull}")


def _worst_first(checks: Iterable[ValidationCheck]) -> Iterator[ValidationCheck]:
    distinct = {(each.name, each.outcome, each.detail): each for each in checks}
    order = ("failed", "inconclusive", "passed")
    ranked = sorted(distinct.values(), key=lambda each: order.index(each.outcome))
    for each in ranked[:_MOST_ITEMS]:
        yield each.replace(detail=clipped(each.detail, _LONGEST_TEXT))
    if rest := ranked[_MOST_ITEMS:]:
        detail = f"{len(rest):,} more are not kept here."
        yield ValidationCheck(name="further evidence", outcome=rest[0].outcome, detail=detail)


def _answers(run: Run) -> tuple[RecordedAnswer, ...]:
    others = (each for each in run.verdicts if each.accepted and each.action != "approve")
    verdicts = dict.fromkeys((*run.all_approvals, *run.overrides, *others))
    return tuple(
        RecordedAnswer(action=each.action, at=each.at, **each.message.model_dump())
        for each in sorted(verdicts, key=lambda each: each.at)
    )


def _who_agreed(answers: Sequence[RecordedAnswer]) -> Iterator[str]:
    if approvers := {short_name(each.principal) for each in answers if each.action == "approve"}:
        yield f"Approved by {listed(sorted(approvers))}."
    for each in answers:
        if each.action == "override":
            yield f"Overridden by {short_name(each.principal)}: {each.comment.rstrip('.')}."


def _links(run: Run) -> Iterator[DecisionLink]:
    for proposal in run.all_proposals:
        if pull := proposal.pull_request:
            label = f"{proposal.label}, {pull_request_state(proposal)}"
            yield DecisionLink(kind="pull_request", label=label, url=pull.url)
    if run.ticket:
        yield DecisionLink(kind="ticket", label=run.ticket.key, url=run.ticket.url)
    if run.temporal_url:
        yield DecisionLink(kind="run", label="in Temporal", url=run.temporal_url)


def _bounded(risk: Risk) -> Risk:
    factors = (
        each.replace(evidence=_few(each.evidence, _MOST_PER_FACTOR)) for each in risk.factors
    )
    return risk.replace(factors=tuple(factors), unknowns=_few(risk.unknowns))


def _few(texts: Sequence[str], most: int = _MOST_ITEMS) -> tuple[str, ...]:
    rest = [f"and {len(texts) - most:,} more"] if len(texts) > most else []
    return (*(clipped(text, _LONGEST_TEXT) for text in texts[:most]), *rest)
