"""Vouchers for the command line, where it has a personal token but no access to the store."""

from fastapi import APIRouter
from pydantic import BaseModel

from starter.client.senders import StoreProof
from starter.service.backend import TheBackend
from starter.service.bodies import Body, Line
from starter.service.callers import TheCaller
from tidegate.runs.keys import RunKey
from tidegate.runs.messages import Action, Message

router = APIRouter(prefix="/api/vouchers", tags=["command line"])


class IntendedAnswer(Body):
    """A message that the caller is about to signal to a run."""

    run_id: Line
    action: Action
    message: Message


class IntendedRequest(Body):
    """A change that the caller is about to start."""

    key: RunKey


class Vouched(BaseModel):
    """Whom the voucher names. It is always the caller."""

    user: str


@router.post("/answer")
async def vouch_for_answer(body: IntendedAnswer, backend: TheBackend, caller: TheCaller) -> Vouched:
    """Record that the message is the caller's. It proves no other principal."""
    message = body.message.replace(principal=caller.urn)
    await StoreProof(backend.store, caller.via).vouch_for_message(body.run_id, body.action, message)
    return Vouched(user=caller.urn)


@router.post("/request")
async def vouch_for_request(
    body: IntendedRequest, backend: TheBackend, caller: TheCaller
) -> Vouched:
    """Record that the caller asks for the change."""
    await StoreProof(backend.store, caller.via).vouch_for_request(body.key, caller.urn)
    return Vouched(user=caller.urn)
