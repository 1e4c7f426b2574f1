"""Reading runs: their state, their artifacts and their patch."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import PlainTextResponse
from pydantic_core import to_jsonable_python

from starter.client.details import load_details, load_dossier
from starter.service.backend import TheBackend, TheDirectory
from starter.service.callers import TheCaller
from starter.service.lookup import Rights, TheRun
from tidegate.core.errors import TidegateError
from tidegate.core.wording import listed
from tidegate.patching.diff import git_patch
from tidegate.reports.status import status_of
from tidegate.runs.audit import AuditExport
from tidegate.runs.plan import Plan, RunFinding
from tidegate.runs.state import Run
from tidegate.store import Store

router = APIRouter(prefix="/api/runs", tags=["runs"])

_RIGHTS_SECONDS = 10


@router.get("")
async def list_runs(
    directory: TheDirectory,
    backend: TheBackend,
    caller: TheCaller,
    open_only: Annotated[bool, Query(alias="open")] = False,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> dict[str, Any]:
    """The newest runs. Those that wait for the caller come first, however old they are."""
    runs = {run.id: run for run in await directory.recent(limit, open_only=open_only)}
    if len(runs) == limit:
        runs |= {run.id: run for run in await directory.open_runs()}
    mine = await _awaiting(Rights(directory, backend.store, caller.urn), list(runs.values()))
    chosen = sorted(runs.values(), key=lambda run: not mine.get(run.id))[:limit]
    return {"runs": [_status(run, mine) for run in chosen]}


@router.get("/{run_id}")
async def show_run(
    run: TheRun, directory: TheDirectory, backend: TheBackend, caller: TheCaller
) -> dict[str, Any]:
    mine = await _awaiting(Rights(directory, backend.store, caller.urn), [run])
    if run.plan is None:
        return _status(run, mine)
    plan = await asyncio.to_thread(backend.store.blobs.get, run.plan.address, Plan)
    return _status(run, mine, plan.findings)


@router.get("/{run_id}/audit")
def export_audit_chain(run: TheRun, backend: TheBackend) -> AuditExport:
    """What `tidegate audit verify` reads."""
    if chain := backend.store.journal.export(run.id):
        return chain
    raise HTTPException(404, "No worker has taken up this run yet.")


@router.get("/{run_id}/artifacts")
def list_artifacts(run: TheRun, backend: TheBackend) -> dict[str, list[str]]:
    return {"artifacts": list(_artifacts(backend.store, run))}


@router.get("/{run_id}/artifacts/{name}")
def show_artifact(run: TheRun, name: str, backend: TheBackend) -> Any:
    artifacts = _artifacts(backend.store, run)
    if name not in artifacts:
        raise HTTPException(404, "The run has no such artifact.")
    return to_jsonable_python(artifacts[name])


@router.get("/{run_id}/patch", response_class=PlainTextResponse)
def show_patch(run: TheRun, backend: TheBackend, repository: str | None = None) -> Response:
    """The planned edits, for `git apply`. Name the repository if there are edits in several."""
    details = load_details(backend.store, run)
    examinations = details.examinations if details else {}
    if repository is not None and repository not in examinations:
        raise HTTPException(404, "The run's plan has no such repository.")
    edits = {
        name: each.report.patched
        for name, each in examinations.items()
        if each.report.patched and repository in (None, name)
    }
    if len(edits) > 1:
        raise HTTPException(422, f"There are edits in {listed(list(edits))}. Add ?repository=.")
    patch = b"".join(git_patch(file, "") for files in edits.values() for file in files)
    return PlainTextResponse(patch)


def _artifacts(store: Store, run: Run) -> dict[str, object]:
    details, dossier = load_details(store, run), load_dossier(store, run)
    found: dict[str, object] = {
        "plan": details and details.plan,
        "examinations": details and details.examinations,
        "dossier": dossier,
    }
    return {name: artifact for name, artifact in found.items() if artifact}


async def _awaiting(rights: Rights, runs: Sequence[Run]) -> dict[str, bool]:
    """Runs can be read while DataHub is down. For whom they wait is then unknown."""
    found = {}
    with suppress(TidegateError, TimeoutError):
        async with asyncio.timeout(_RIGHTS_SECONDS):
            for run in runs:
                found[run.id] = await rights.is_awaited_by(run)
    return found


def _status(
    run: Run, mine: dict[str, bool], findings: Sequence[RunFinding] | None = None
) -> dict[str, Any]:
    return status_of(run, findings) | {"title": run.title, "waiting_for_me": mine.get(run.id)}
