"""Starting runs. Changes are written as on the command line: `"rename": ["OLD:NEW"]`."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from starter.client.changes import propose
from starter.client.drifts import detect_drift
from starter.client.incidents import answer_incident
from starter.client.launch import Launch, launch
from starter.client.retirements import retire
from starter.service.backend import TheBackend, TheDirectory
from starter.service.bodies import Body, Line
from starter.service.callers import TheCaller
from starter.service.lookup import Rights
from tidegate.catalog.validation.probes import parse_probes
from tidegate.core.changes import parse_changes
from tidegate.core.errors import BadInput
from tidegate.core.urns import user_urn

router = APIRouter(prefix="/api/runs", tags=["starting"])

NOT_CRITICAL = "Ignored: only critical incidents are answered."

Lines = Annotated[tuple[Line, ...], Field(max_length=200)]


class Subject(Body):
    dataset: Line


class Drift(Subject):
    rename: Lines = ()
    drop: Lines = ()
    retype: Lines = ()


class Proposal(Drift):
    redefine: Lines = ()
    compare: Lines = ()
    vocabulary: Lines = ()


class Incident(Subject):
    incident_id: Line
    severity: Line = "critical"
    since: datetime | None = None
    until: datetime | None = None


class Started(BaseModel):
    run_id: str | None = None
    started: bool = False
    summary: str


def outcome_of(launched: Launch) -> Started:
    lead = "Started" if launched.is_new else "This already has"
    summary = f"{lead} the run {launched.run_id}."
    return Started(run_id=launched.run_id, started=launched.is_new, summary=summary)


@router.post("/drift")
async def start_drift(body: Drift, directory: TheDirectory, caller: TheCaller) -> Started:
    """Without stated changes, those of the latest schema version that broke something."""
    stated = parse_changes(body.rename, body.drop, body.retype)
    found = await detect_drift(directory, body.dataset, stated, caller.urn)
    if found.caused_by:
        return outcome_of(Launch(found.caused_by, is_new=False))
    if found.request is None:
        return Started(summary=f"DataHub shows no breaking change to {found.dataset.table}.")
    return outcome_of(await launch(directory, found.request))


@router.post("/change")
async def start_change(body: Proposal, directory: TheDirectory, caller: TheCaller) -> Started:
    stated = parse_changes(body.rename, body.drop, body.retype, body.redefine)
    if not stated:
        raise BadInput("No change is given.", "Add rename, drop, retype or redefine.")
    probes = parse_probes(body.compare, body.vocabulary)
    return outcome_of(await propose(directory, body.dataset, stated, probes, caller.urn))


@router.post("/finops")
async def start_retirement(body: Subject, directory: TheDirectory, caller: TheCaller) -> Started:
    return outcome_of(await retire(directory, body.dataset, caller.urn))


@router.post("/incident")
async def start_incident(
    body: Incident, directory: TheDirectory, backend: TheBackend, caller: TheCaller
) -> Started:
    """Its controls wait for approval unless an approver or a trusted actor reports it.

    Only they replay one that has ended, since that reopens what somebody has decided.
    """
    trusted = caller.urn in map(user_urn, backend.settings.watch.trusted_actors)
    trusted = trusted or await Rights(directory, backend.store, caller.urn).is_approver()
    launched = await answer_incident(
        directory,
        body.dataset,
        body.incident_id,
        severity=body.severity,
        since=body.since,
        until=body.until,
        raised_by=caller.urn,
        needs_approval=not trusted,
        may_replay=trusted,
    )
    if launched is None:
        return Started(summary=NOT_CRITICAL)
    outcome = outcome_of(launched)
    if not (trusted or launched.is_new):
        outcome.summary += " Only an approver or a trusted actor may replay it."
    return outcome
