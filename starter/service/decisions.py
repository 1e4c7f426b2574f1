"""Answering runs. A refusal is the run's verdict, not a fault of the request, so it is a 200."""

import asyncio
from typing import Annotated, Any, Literal

import structlog
from fastapi import APIRouter
from pydantic import Base64Bytes, BaseModel, Field

from starter.client.runs import RunClient
from starter.client.signals import (
    VERDICT_SECONDS,
    override_block,
    submit_evidence,
    tell_as_verified,
    watch,
)
from starter.service.backend import TheBackend, TheDirectory
from starter.service.bodies import Body, Comment, Line, Reason
from starter.service.callers import Caller, TheCaller
from starter.service.lookup import Rights, TheRun
from tidegate.change.evidence.model import Binding
from tidegate.change.evidence.reading import read_reports
from tidegate.change.evidence.state import Submission
from tidegate.reports.readiness import weighing_status
from tidegate.runs.messages import Action, JudgedMessage, Message
from tidegate.runs.state import Run, State

router = APIRouter(prefix="/api/runs/{run_id}", tags=["answering"])

Claim = Annotated[tuple[Reason, ...], Field(min_length=1, max_length=500)]


class Rejection(Body):
    plan_digest: Line | None = None
    """With it, the answer counts only for that plan."""
    comment: Comment = ""


class Approval(Rejection):
    plan_digest: Line
    command: Comment = ""


class Override(Body):
    reason: Reason
    plan_digest: Line | None = None
    """With it, the answer to an open run counts only for that plan."""


class Waiver(Override):
    finding: Reason


class ReportFile(Body):
    name: Reason
    content_base64: Base64Bytes


class Evidence(Body):
    files: Annotated[list[ReportFile], Field(min_length=1, max_length=500)]
    claims: dict[Binding, Claim] = Field(default_factory=dict)


class Outcome(BaseModel):
    run_id: str
    result: Literal["accepted", "refused", "queued"]
    refusal: str | None
    still_needed: tuple[str, ...]
    state: State


@router.post("/approve")
async def approve(
    body: Approval, run: TheRun, directory: TheDirectory, caller: TheCaller
) -> Outcome:
    digest = body.plan_digest.lower()
    message = Message(plan_digest=digest, comment=body.comment, command=body.command)
    return await _tell(directory, run, caller, "approve", message)


@router.post("/reject")
async def reject(
    run: TheRun, directory: TheDirectory, caller: TheCaller, body: Rejection | None = None
) -> Outcome:
    body = body or Rejection()
    message = Message(plan_digest=(body.plan_digest or "").lower(), comment=body.comment)
    return await _tell(directory, run, caller, "reject", message)


@router.post("/waive")
async def waive(body: Waiver, run: TheRun, directory: TheDirectory, caller: TheCaller) -> Outcome:
    digest = (body.plan_digest or "").lower()
    message = Message(plan_digest=digest, finding=body.finding, comment=body.reason)
    return await _tell(directory, run, caller, "waive", message)


@router.post("/override")
async def override(
    body: Override, run: TheRun, directory: TheDirectory, caller: TheCaller
) -> Outcome:
    """A run that has ended blocked is started again, and the answer names its next attempt."""
    message = Message(principal=caller.urn, comment=body.reason)
    if run.state.is_end and run.blocks:
        return _judged(*await override_block(directory, run, message, caller.via))
    message = message.replace(plan_digest=(body.plan_digest or "").lower())
    return await _tell(directory, run, caller, "override", message)


@router.post("/cancel")
async def cancel(
    run: TheRun, directory: TheDirectory, backend: TheBackend, caller: TheCaller
) -> Outcome:
    """For whoever started the run, and those who may approve it."""
    if run.state.is_end:
        return _judged(run, None)
    rights = Rights(directory, backend.store, caller.urn)
    if caller.urn != run.requested_by and not await rights.may_answer(run):
        return _outcome(run, refusal="Only its requester, an owner or an approver may cancel it.")
    await directory.temporal.get_workflow_handle(run.id).cancel()
    structlog.get_logger().info("cancel_requested", run_id=run.id, principal=caller.urn)
    run = await watch(directory, run.id, lambda run: run.stop, VERDICT_SECONDS)
    end = run.stop or run.ending
    if end and end.state != State.CANCELLED:
        return _outcome(run, refusal="The run is already ending.")
    return _outcome(run, heard=end is not None)


@router.post("/evidence")
async def submit(
    body: Evidence, run: TheRun, directory: TheDirectory, caller: TheCaller
) -> dict[str, Any]:
    """JUnit XML, or dbt's run_results.json and manifest.json. `claims` fill missing bindings."""
    files = [(file.name, file.content_base64) for file in body.files]
    reports = await asyncio.to_thread(read_reports, files)
    submission = Submission(reports=reports, claims=body.claims)
    weighing = await submit_evidence(directory, run.id, submission, caller.urn, caller.via)
    return weighing_status(run.id, weighing)


async def _tell(
    directory: RunClient, run: Run, caller: Caller, action: Action, message: Message
) -> Outcome:
    message = message.replace(principal=caller.urn)
    return _judged(*await tell_as_verified(directory, run.id, action, message, caller.via))


def _judged(run: Run, verdict: JudgedMessage | None) -> Outcome:
    if verdict:
        return _outcome(run, heard=True, refusal=verdict.refusal)
    too_late = f"The run has already ended {run.state}."
    return _outcome(run, refusal=too_late if run.state.is_end else None)


def _outcome(run: Run, *, heard: bool = False, refusal: str | None = None) -> Outcome:
    return Outcome(
        run_id=run.id,
        result="refused" if refusal else "accepted" if heard else "queued",
        refusal=refusal,
        still_needed=run.still_needed,
        state=run.state,
    )
