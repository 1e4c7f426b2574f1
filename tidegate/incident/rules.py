"""An incident run's rules: which reports are answered, which controls are due, how it ends."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, get_args

from tidegate.catalog.lineage import Consumer, Impact
from tidegate.catalog.model import Dataset
from tidegate.catalog.naming import prominence
from tidegate.core.errors import BadInput, did_you_mean
from tidegate.core.urns import entity_type, parse_dataset, parse_field, platform_of, user_urn
from tidegate.core.wording import count, listed
from tidegate.incident.model import (
    Control,
    ControlStep,
    ExposedAssetSummary,
    Exposure,
    IncidentReport,
    IncidentRun,
    IncidentState,
    Receipt,
    Severity,
    Window,
)
from tidegate.incident.receipts import idempotency_key, latest, may_send, receipt_for
from tidegate.runs import endings
from tidegate.runs.keys import RunKey, run_key
from tidegate.runs.state import Ending, State

_LONGEST_ID = 500
_CRITICAL = 0
_OURS = "urn:li:incident:tidegate-"
MOST_LISTED = 200
"""Of exposed assets and of skipped controls, whose number is up to whoever edits the catalog."""


def is_critical(severity: str) -> bool:
    """Whether the severity is critical. A misspelt one raises, since it might be critical."""
    word, known = severity.strip().lower(), get_args(Severity)
    if word not in known:
        choices = f"Choose from: {', '.join(known)}."
        raise BadInput(
            f"There is no severity {severity[:40]!r}.", did_you_mean(word, known, choices)
        )
    return word == "critical"


def incident_report(
    incident_id: str,
    since: datetime | None,
    until: datetime | None,
    *,
    needs_approval: bool = False,
) -> IncidentReport:
    """Check an incident's id and window, and make its report. A time with no zone is in UTC."""
    incident_id = incident_id.strip()
    if not 0 < len(incident_id) <= _LONGEST_ID or not incident_id.isprintable():
        raise BadInput(
            f"{incident_id[:40]!r} cannot be an incident's id.",
            f"Give 1 to {_LONGEST_ID} printable characters.",
        )
    try:
        since, until = (
            each and each.replace(tzinfo=each.tzinfo or UTC).astimezone(UTC)
            for each in (since, until)
        )
    except OverflowError:
        raise BadInput(
            "The bad-data window lies outside the calendar.", "Check the year."
        ) from None
    if since and until and until < since:
        raise BadInput("The bad-data window ends before it begins.", "Swap --since and --until.")
    window = Window(since=since, until=until)
    return IncidentReport(incident_id=incident_id, window=window, needs_approval=needs_approval)


def critical_datasets(incident_urn: str, info: Mapping[str, Any]) -> frozenset[str]:
    """The datasets of an incident that is critical, active and not ours; otherwise none."""
    active = info.get("status", {}).get("state") == "ACTIVE"
    if not active or info.get("priority") != _CRITICAL or incident_urn.startswith(_OURS):
        return frozenset()
    assets = (field.parent if (field := parse_field(urn)) else urn for urn in info["entities"])
    return frozenset(filter(parse_dataset, assets))


def is_recent(info: Mapping[str, Any], since: datetime) -> bool:
    """Whether the incident was raised since then, or given a new status."""
    stamps = (info.get("created", {}), info.get("status", {}).get("lastUpdated", {}))
    return any(stamp.get("time", 0) >= since.timestamp() * 1000 for stamp in stamps)


def needs_approval(actor: str | None, trusted_actors: Iterable[str]) -> bool:
    """Whether controls need approval because no trusted actor raised the incident."""
    return actor not in set(map(user_urn, trusted_actors))


def incident_key(dataset: Dataset, report: IncidentReport, *, shadow: bool = False) -> RunKey:
    """Make the key of the run that answers this incident."""
    return run_key("incident", dataset, [report.incident_id], 0, shadow=shadow)


def impact_of(dataset: str, exposure: Exposure) -> Impact:
    """The exposed systems as a plan's consumers, whose owners may then approve it."""
    consumers = (
        Consumer(
            **asset.model_dump(exclude={"playbooks", "route"}),
            entity_type=entity_type(asset.urn),
            platform=platform_of(asset.urn),
            route=asset.route or (dataset, asset.urn),
            precision="dataset",
        )
        for asset in exposure.assets
    )
    return Impact(dataset=dataset, consumers=tuple(consumers), gaps=exposure.gaps)


def plan_steps(
    report: IncidentReport,
    exposure: Exposure,
    controls: Sequence[Control],
    earlier: Mapping[str, Receipt],
) -> IncidentState:
    """Work out which controls are due. `earlier` has the receipts of past executions, by key."""
    steps = [_step(report.incident_id, control, earlier) for control in controls]
    steps = _without_repeats(steps, exposure, earlier)
    skipped = [step.key for step in steps if step.receipt and step.receipt.status == "skipped"]
    unlisted = set(skipped[MOST_LISTED:]) - {step.key for step in steps if step.due}
    gone = (earlier[key] for key in sorted(earlier.keys() - {step.key for step in steps}))
    assets = sorted(exposure.assets, key=lambda e: (not e.playbooks, prominence(e.urn)))[
        :MOST_LISTED
    ]
    return IncidentState(
        alarm=report,
        steps=tuple(step for step in steps if step.key not in unlisted),
        unlisted_controls=len(unlisted),
        former=tuple(each for each in gone if each.status != "skipped"),
        exposed=tuple(
            ExposedAssetSummary(urn=a.urn, name=a.name, has_playbook=bool(a.playbooks))
            for a in assets
        ),
    )


def with_receipt(
    run: IncidentRun, step: ControlStep, receipt: Receipt | None, now: datetime
) -> ControlStep:
    """Record a step's receipt once it has had its turn. The wait for a final one starts now."""
    wait = run.response.receipt_wait
    is_awaited = receipt and receipt.unsettled and step.control.reports_late
    until = now + wait if wait and is_awaited else None
    return step.replace(receipt=receipt, due=False, awaited_until=until)


def overdue(run: IncidentRun, now: datetime) -> list[ControlStep]:
    """List the steps whose final receipt has not come in time."""
    return [s for s in run.response.steps if s.awaited_until and s.awaited_until <= now]


def as_unsent(run: IncidentRun, step: ControlStep, known: Receipt | None, why: str) -> ControlStep:
    """Mark a step that is still due when the run ends as skipped, unless it was tried before."""
    skipped = receipt_for(run.response.alarm.incident_id, step.control, "skipped", why)
    return step.replace(receipt=latest(known, skipped), due=False)


def held_back(run: IncidentRun) -> Ending | None:
    """End a run that may send nothing: it is in shadow mode, or off the allow-list."""
    if not run.shadow:
        return endings.off_the_allowlist(run)
    if not run.key.shadow:
        return endings.shadow_ending(run)
    due = count(sum(step.due for step in run.response.steps), "control")
    reason = f"Shadow run: nothing was sent or written. A live run would send {due}."
    return Ending(state=State.COMPLETED, reason=reason)


def conclude(run: IncidentRun) -> Ending:
    """Decide how an incident run ends, from its receipts."""
    state = run.response
    # A failure stays on record, but is no issue once its playbook or lineage has gone.
    moot = {each.idempotency_key for each in state.former if each.status == "failed"}
    statuses = Counter(e.status for e in state.receipts if e.idempotency_key not in moot)
    statuses["skipped"] += state.unlisted_controls
    if run.stop and (not run.published or statuses.total() == statuses["skipped"]):
        return run.stop
    assert run.plan, "only a stop ends a run that has no plan"
    issues = [f"{run.stop.reason} What was sent stays."] if run.stop else []
    if not run.plan.lineage_complete:
        issues.append("The lineage is partial, so more systems may be exposed.")
    clean = not issues and statuses.total() == statuses["succeeded"]
    outcome = "None has a playbook, so there was nothing to send."
    if statuses.total():
        tally = [f"{n:,} {status}" for status, n in sorted(statuses.items()) if n]
        outcome = f"Controls: {listed(tally)}."
    return Ending(
        state=State.COMPLETED if clean else State.COMPLETED_WITH_ISSUES,
        reason=" ".join([f"{count(run.plan.consumers, 'asset')} exposed.", outcome, *issues]),
    )


def unrecorded(ending: Ending, why: str) -> Ending:
    """Add to an ending that its record could not be written to DataHub."""
    return Ending(
        state=State.COMPLETED_WITH_ISSUES if ending.state.is_done else ending.state,
        reason=f"{ending.reason} The record in DataHub could not be written: {why} "
        "The same command writes it, once that is mended.",
    )


def _step(incident_id: str, control: Control, earlier: Mapping[str, Receipt]) -> ControlStep:
    key = idempotency_key(incident_id, control)
    receipt = earlier.get(key)
    if control.objection:
        receipt = latest(receipt, receipt_for(incident_id, control, "skipped", control.objection))
    return ControlStep(control=control, key=key, receipt=receipt, due=may_send(control, receipt))


def _without_repeats(
    steps: Sequence[ControlStep], exposure: Exposure, earlier: Mapping[str, Receipt]
) -> list[ControlStep]:
    """A playbook or grant that has moved to a sibling has a new key, and is the same control."""
    system = {urn: asset.urn for asset in exposure.assets for urn in asset.urns}
    keys = {step.key for step in steps}

    def identity(of: Control | Receipt) -> tuple[str | None, str, str]:
        return system.get(of.target_urn), of.business_action, of.endpoint

    sent = {
        identity(each): each
        for key, each in earlier.items()
        if key not in keys and (each.status == "succeeded" or each.unsettled)
    }
    return [
        step.replace(key=before.idempotency_key, receipt=before, due=False)
        if step.due and (before := sent.get(identity(step.control)))
        else step
        for step in steps
    ]
