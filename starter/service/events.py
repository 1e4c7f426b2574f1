"""A run's audit chain as server-sent events. It is read from the store, so it needs no worker."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Request
from fastapi.responses import StreamingResponse

from starter.service.backend import Backend, TheBackend
from starter.service.callers import identify
from starter.service.failures import EXPECTED
from starter.service.lookup import TheRun
from tidegate.kinds import read_run
from tidegate.runs.audit import AuditEntry
from tidegate.runs.state import State
from tidegate.store.journal import Journal

router = APIRouter(prefix="/api/runs", tags=["runs"])

_POLL_SECONDS = 0.4
_HEARTBEAT_SECONDS = 15


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("/{run_id}/events", response_class=EventStream, status_code=200)
async def stream_events(
    run: TheRun,
    request: Request,
    backend: TheBackend,
    last_event_id: Annotated[int, Header(ge=0)] = 0,
) -> EventStream:
    """One message for each audit entry, with its sequence as the id, and at last an `end` event."""
    events = _events(request, backend, run.id, last_event_id)
    return EventStream(events, headers={"X-Accel-Buffering": "no"})


async def _events(request: Request, backend: Backend, run_id: str, seen: int) -> AsyncIterator[str]:
    checked = -float(_HEARTBEAT_SECONDS)
    with suppress(*EXPECTED):  # the client connects again, and resumes
        while True:
            entries, ended = await asyncio.to_thread(_after, backend.store.journal, run_id, seen)
            for entry in entries:
                seen = entry.sequence
                yield f"id: {seen}\ndata: {json.dumps(entry.model_dump())}\n\n"
            if ended or time.monotonic() - checked >= _HEARTBEAT_SECONDS:
                checked = time.monotonic()
                if not await identify(request, backend):
                    return
                # Only Temporal knows of a run that was terminated, or is being replayed.
                run = await (await backend.directory()).get(run_id)
                if run.state.is_end and (ended or run.state == State.FAILED):
                    yield f"event: end\ndata: {json.dumps({'state': run.state})}\n\n"
                    return
                yield ": still here\n\n"
            await asyncio.sleep(_POLL_SECONDS)


def _after(journal: Journal, run_id: str, seen: int) -> tuple[list[AuditEntry], bool]:
    """The entries that follow, and whether they are the last."""
    saved = journal.run(run_id, read_run)
    chain = journal.export(run_id) if saved and saved.chain.length > seen else None
    entries = [each for each in chain.entries if each.sequence > seen] if chain else []
    return entries, bool(saved and saved.state.is_end)
