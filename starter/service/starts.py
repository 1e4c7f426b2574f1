"""Starting runs. Changes are written as on the command line: `"rename": ["OLD:NEW"]`."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import BaseModel, Field

from starter.client.choices import parse_choices, send_choices
from starter.client.detection import detect_drift
from starter.client.launch import (
    Launch,
    after_handing_over,
    answer_incident,
    launch,
    propose,
    retire,
)
from starter.client.senders import Sender, StoreProof
from starter.service.backend import Rights, TheClient
from starter.service.bodies import Body, Line
from starter.service.callers import TheCaller
from starter.service.flags import without_flags
from tidegate.catalog.validation.probes import parse_probes
from tidegate.change.direct.model import Strategy
from tidegate.change.direct.rules import intent_of
from tidegate.core.changes import parse_changes, parse_move, refuse_supersession
from tidegate.core.errors import BadInput, SetupError
from tidegate.incident.rules import incident_report, is_critical


async def _plain_errors() -> AsyncIterator[None]:
    try:
        yield
    except SetupError:
        raise
    except BadInput as error:
        raise BadInput(without_flags(str(error))) from None


router = APIRouter(prefix="/api/runs", tags=["starting"], dependencies=[Depends(_plain_errors)])

NOT_CRITICAL = "Ignored: only critical incidents are answered."

Lines = Annotated[tuple[Line, ...], Field(max_length=200)]


class Subject(Body):
    """A dataset's URN, DataHub page URL or table name."""

    dataset: Line


class Drift(Subject):
    """Changes that have happened to a dataset or its columns."""

    rename: Lines = ()
    drop: Lines = ()
    retype: Lines = ()
    supersede: Lines = ()
    move: Line | None = None


class ChosenDrift(Drift):
    """The same, with what becomes of the dropped columns."""

    fill: Lines = ()
    remove: Lines = ()


class Proposal(Drift):
    """Changes that are proposed, and what to measure in the warehouse."""

    redefine: Lines = ()
    compare: Lines = ()
    vocabulary: Lines = ()
    strategy: Strategy = "auto"
    reason: str = ""


class Incident(Subject):
    """An incident, and the time window of its bad data."""

    incident_id: Line
    severity: Line = "critical"
    since: datetime | None = None
    until: datetime | None = None


class Started(BaseModel):
    """The run that a request led to, if any."""

    run_id: str | None = None
    started: bool = False
    summary: str
    refusal: str | None = Field(default=None, exclude_if=lambda refusal: refusal is None)
    """Why the run did not take a choice for a dropped column."""


def outcome_of(launched: Launch, caveat: str | None = None) -> Started:
    """The answer to a request that led to a run."""
    lead = "Started" if launched.is_new else "This already has"
    sentences = (f"{lead} the run {launched.run_id}.", caveat, launched.caveat)
    summary = without_flags(" ".join(filter(None, sentences)))
    return Started(run_id=launched.run_id, started=launched.is_new, summary=summary)


@router.post("/drift")
async def start_drift(body: ChosenDrift, client: TheClient, caller: TheCaller) -> Started:
    """Repair the stated changes, or else those of the latest breaking schema version."""
    stated = parse_changes(body.rename, body.drop, body.retype, (), body.supersede)
    move = parse_move([body.move] if body.move else ())
    choices = parse_choices(body.fill, body.remove, stated)
    found = await detect_drift(client, body.dataset, stated, caller.urn, move)
    if found.caused_by:
        return outcome_of(Launch(found.caused_by, is_new=False))
    if found.request is None:
        return Started(summary=f"DataHub shows no breaking change to {found.dataset.table}.")
    launched = await launch(client, found.request)
    if not choices:
        return outcome_of(launched, found.caveat)
    launched = await after_handing_over(client, launched) if launched.is_new else launched
    sender = Sender(caller.urn, StoreProof(client.store, caller.via))
    refusals, is_judged = await send_choices(
        client, launched.run_id, choices, sender, table=found.dataset.table, wait=False
    )
    outcome = outcome_of(launched, found.caveat)
    outcome.refusal = " ".join(refusals) or None
    result = "refused" if refusals else "accepted" if is_judged else "queued"
    outcome.summary += f" The choice is {result}."
    return outcome


@router.post("/change")
async def start_change(body: Proposal, client: TheClient, caller: TheCaller) -> Started:
    """Assess a proposed change, and make it: in one pull request, or in phases."""
    refuse_supersession(body.supersede)
    stated = parse_changes(body.rename, body.drop, body.retype, body.redefine)
    move = parse_move([body.move] if body.move else ())
    if not (stated or move):
        raise BadInput("No change is given.", "Add rename, drop, retype, redefine or move.")
    probes = parse_probes(body.compare, body.vocabulary)
    proof = StoreProof(client.store, caller.via)
    intent = intent_of(body.strategy, body.reason, stated, move)
    launched = await propose(client, body.dataset, stated, probes, caller.urn, proof, intent)
    return outcome_of(launched)


@router.post("/finops")
async def start_retirement(body: Subject, client: TheClient, caller: TheCaller) -> Started:
    """Retire an unused table."""
    return outcome_of(await retire(client, body.dataset, caller.urn))


@router.post("/incident")
async def start_incident(body: Incident, client: TheClient, caller: TheCaller) -> Started:
    """Undo what was done with a dataset's bad data.

    Its controls wait for approval unless an approver or a trusted actor reports it. Only they
    replay one that has ended, since that reopens what somebody has decided.
    """
    trusted = await Rights(client, caller.urn).is_trusted()
    if not is_critical(body.severity):
        return Started(summary=NOT_CRITICAL)
    report = incident_report(body.incident_id, body.since, body.until, needs_approval=not trusted)
    launched = await answer_incident(client, body.dataset, report, caller.urn, may_replay=trusted)
    outcome = outcome_of(launched)
    if not (trusted or launched.is_new):
        outcome.summary += " Only an approver or a trusted actor may replay it."
    return outcome
