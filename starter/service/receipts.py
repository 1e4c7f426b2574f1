"""`POST /api/receipts`: a control's final receipt, from a receiver that knows of no run."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import APIRouter, Header, HTTPException, Request
from pydantic import BaseModel

from starter.client.incidents import deliver_receipt
from starter.client.runs import RunClient
from starter.service.backend import TheDirectory
from starter.service.bodies import Line
from starter.service.callers import bearer_token, guarded_by, matches
from tidegate.config.incidents import Grant
from tidegate.core.errors import BadInput
from tidegate.incident.grants import grant_for
from tidegate.incident.run import IncidentRun


class LateReceipt(BaseModel):
    receipt_version: Literal[1]
    status: Literal["succeeded", "failed"]
    receipt_id: Line
    incident_id: Line
    target_urn: Line | None = None


class Acknowledged(BaseModel):
    result: Literal["accepted", "queued"]


def router_for(grants: Sequence[Grant]) -> APIRouter:
    def grants_of(request: Request) -> list[Grant]:
        return [each for each in grants if matches(bearer_token(request), each.receipt_token)]

    router = APIRouter(route_class=guarded_by(lambda it: bool(grants_of(it))), tags=["webhooks"])

    @router.post("/api/receipts")
    async def report_receipt(
        body: LateReceipt,
        request: Request,
        directory: TheDirectory,
        idempotency_key: Annotated[str | None, Header()] = None,
    ) -> Acknowledged:
        """Authenticated by the grant's receipt token. The key or the target names the control."""
        if not (idempotency_key or body.target_urn):
            raise BadInput("No control is named.", "Send Idempotency-Key, or give target_urn.")
        controls = await _controls(directory, body, idempotency_key, grants_of(request))
        if not controls:
            raise HTTPException(404, "No open run has such a control under this token's grant.")
        if len({key for _, key in controls}) > 1:
            raise BadInput("That target has several controls.", "Send Idempotency-Key.")
        said, token = body.model_dump_json().encode(), bearer_token(request)
        answers = await asyncio.gather(
            *(deliver_receipt(directory, run_id, key, said, token) for run_id, key in controls)
        )
        refusals = [each.refusal for each in answers if each and each.refusal]
        if len(refusals) == len(answers):
            raise HTTPException(409, refusals[0])
        return Acknowledged(result="accepted" if all(answers) else "queued")

    return router


async def _controls(
    directory: RunClient, receipt: LateReceipt, key: str | None, grants: Sequence[Grant]
) -> list[tuple[str, str]]:
    """Runs and keys. One incident on several datasets has a run for each, which share a key."""
    found = []
    for listed in await directory.open_runs():
        if not isinstance(listed, IncidentRun):
            continue
        if listed.response.alarm.incident_id == receipt.incident_id:
            run = await directory.get(listed.id)  # the list lags behind
            assert isinstance(run, IncidentRun), "an id names its kind"
            found += [
                (run.id, step.key)
                for step in run.response.steps
                if key in (None, step.key)
                and receipt.target_urn in (None, step.control.target_urn)
                and grant_for(step.control, grants)
            ]
    return found
