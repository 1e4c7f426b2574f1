"""Answering runs. A refusal is the run's verdict, not a fault of the request, so it is a 200."""

import asyncio
from typing import Annotated, Any, Literal

import structlog
from fastapi import APIRouter
from pydantic import Base64Bytes, BaseModel, Field
from pydantic_core import to_json

from starter.client.attestations import send_attestation
from starter.client.runs import RunClient
from starter.client.senders import Sender, StoreProof
from starter.client.signals import (
    VERDICT_SECONDS,
    deliver_receipt,
    override_block,
    refusal_of,
    submit_evidence,
    tell,
    watch,
)
from starter.service.backend import Rights, TheClient, TheRun
from starter.service.bodies import Body, Comment, Line, Reason
from starter.service.callers import Caller, TheCaller
from tidegate.change.evidence.model import Binding, Submission
from tidegate.change.evidence.reading import read_reports
from tidegate.change.overrides import blocks_digest
from tidegate.patching.fills import read_fill
from tidegate.reports.evidence import submission_status
from tidegate.runs.messages import Action, JudgedMessage, Message
from tidegate.runs.state import Run, State

router = APIRouter(prefix="/api/runs/{run_id}", tags=["answering"])

Claim = Annotated[tuple[Reason, ...], Field(min_length=1, max_length=500)]


class Rejection(Body):
    """A rejection of a run."""

    plan_digest: Line | None = None
    """With it, the answer counts only for that plan."""
    comment: Comment = ""


class Approval(Rejection):
    """An approval of one plan. `command` names a test command that the worker may run once."""

    plan_digest: Line
    command: Comment = ""


class Reasoned(Body):
    """An answer to one plan that needs a reason."""

    reason: Reason
    plan_digest: Line


class Override(Reasoned):
    """An override of a block, or of missing approvals, for one plan."""

    blocks_digest: Line | None = None
    """With it, the override counts only for the blocks that its sender saw."""


class Waiver(Reasoned):
    """A waiver of a finding."""

    finding: Reason


class Choosing(Body):
    """A choice for a dropped column: the SQL to fill it with, or null to remove it downstream."""

    column: Reason
    fill: Line | None


class ReportFile(Body):
    """One test report."""

    name: Reason
    content_base64: Base64Bytes


class Evidence(Body):
    """Test reports, and the bindings that their sender claims."""

    files: Annotated[list[ReportFile], Field(min_length=1, max_length=500)]
    claims: dict[Binding, Claim] = Field(default_factory=dict)


class Attestation(Body):
    """An owner's word that an asset which no test can reach works at one revision."""

    asset: Reason
    reason: Reason
    revision: Line


class FinalReceipt(Body):
    """A control's final receipt, with its grant's receipt token."""

    control: Line
    status: Literal["succeeded", "failed"]
    receipt_id: Line
    token: Line


class Outcome(BaseModel):
    """What the run made of an answer."""

    run_id: str
    result: Literal["accepted", "refused", "queued"]
    refusal: str | None
    still_needed: tuple[str, ...]
    state: State


@router.post("/approve")
async def approve(body: Approval, run: TheRun, client: TheClient, caller: TheCaller) -> Outcome:
    """Approve a run's plan."""
    message = Message(plan_digest=body.plan_digest, comment=body.comment, command=body.command)
    return await _tell(client, run, caller, "approve", message)


@router.post("/reject")
async def reject(
    run: TheRun, client: TheClient, caller: TheCaller, body: Rejection | None = None
) -> Outcome:
    """Reject a run: its pull requests and its ticket are closed."""
    body = body or Rejection()
    message = Message(plan_digest=body.plan_digest or "", comment=body.comment)
    return await _tell(client, run, caller, "reject", message)


@router.post("/waive")
async def waive(body: Waiver, run: TheRun, client: TheClient, caller: TheCaller) -> Outcome:
    """Let a run finish without a fix for a finding."""
    message = Message(plan_digest=body.plan_digest, finding=body.finding, comment=body.reason)
    return await _tell(client, run, caller, "waive", message)


@router.post("/choose")
async def choose(body: Choosing, run: TheRun, client: TheClient, caller: TheCaller) -> Outcome:
    """Choose what becomes of a dropped column's uses. A later choice takes this one's place."""
    if run.key.kind != "drift":
        return _outcome(run, refusal="Only a drift run takes a choice.")
    if body.fill:
        read_fill(body.column, body.fill)
    message = Message(finding=body.column, fill=body.fill or "")
    return await _tell(client, run, caller, "choose", message)


@router.post("/override")
async def override(body: Override, run: TheRun, client: TheClient, caller: TheCaller) -> Outcome:
    """Lift a block. A run that has ended blocked starts again; the answer names that attempt."""
    message = Message(
        principal=caller.urn,
        plan_digest=body.plan_digest.lower(),
        finding=body.blocks_digest or blocks_digest(run),
        comment=body.reason,
    )
    if run.state.is_end and run.blocks:
        return _judged(
            *await override_block(client, run, message, StoreProof(client.store, caller.via))
        )
    return await _tell(client, run, caller, "override", message)


@router.post("/cancel")
async def cancel(run: TheRun, client: TheClient, caller: TheCaller) -> Outcome:
    """End a run. For whoever started it, and those who may approve it."""
    if run.state.is_end:
        return _judged(run, None)
    if not await Rights(client, caller.urn).may_steer(run):
        return _outcome(run, refusal="Only its requester, an owner or an approver may cancel it.")
    await client.temporal.get_workflow_handle(run.id).cancel()
    structlog.get_logger().info("cancel_requested", run_id=run.id, principal=caller.urn)
    run = await watch(client, run.id, lambda run: run.stop, VERDICT_SECONDS)
    end = run.stop or run.ending
    if end and end.state != State.CANCELLED:
        return _outcome(run, refusal="The run is already ending.")
    return _outcome(run, heard=end is not None)


@router.post("/evidence")
async def submit(
    body: Evidence, run: TheRun, client: TheClient, caller: TheCaller
) -> dict[str, Any]:
    """JUnit XML, or dbt's run_results.json and manifest.json. `claims` fill missing bindings."""
    files = [(file.name, file.content_base64) for file in body.files]
    reports = await asyncio.to_thread(read_reports, files)
    submission = Submission(reports=reports, claims=body.claims)
    sender = Sender(caller.urn, StoreProof(client.store, caller.via))
    result = await submit_evidence(client, run.id, submission, sender)
    return submission_status(run.id, result)


@router.post("/attest")
async def attest(body: Attestation, run: TheRun, client: TheClient, caller: TheCaller) -> Outcome:
    """Vouch for a dashboard, a chart or the like that you own."""
    sender = Sender(caller.urn, StoreProof(client.store, caller.via))
    return _judged(*await send_attestation(client, run.id, sender, **body.model_dump()))


@router.post("/receipt")
async def record_receipt(body: FinalReceipt, run: TheRun, client: TheClient) -> Outcome:
    """Record a late receipt. `control` is its idempotency key, or its target's URN."""
    said = {"receipt_version": 1, "status": body.status, "receipt_id": body.receipt_id}
    answer = await deliver_receipt(client, run.id, body.control, to_json(said), body.token)
    return _outcome(run, heard=answer is not None, refusal=answer.refusal if answer else None)


async def _tell(
    client: RunClient, run: Run, caller: Caller, action: Action, message: Message
) -> Outcome:
    message = message.replace(principal=caller.urn, plan_digest=message.plan_digest.lower())
    proof = StoreProof(client.store, caller.via)
    return _judged(*await tell(client, run.id, action, message, proof))


def _judged(run: Run, verdict: JudgedMessage | None) -> Outcome:
    return _outcome(run, heard=verdict is not None, refusal=refusal_of(run, verdict))


def _outcome(run: Run, *, heard: bool = False, refusal: str | None = None) -> Outcome:
    return Outcome(
        run_id=run.id,
        result="refused" if refusal else "accepted" if heard else "queued",
        refusal=refusal,
        still_needed=run.still_needed,
        state=run.state,
    )
