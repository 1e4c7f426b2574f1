"""Deliveries from Gitea and GitHub. They only wake runs, which then ask the forge themselves."""

import hmac
from collections.abc import Iterator
from typing import Literal
from urllib.parse import parse_qs

from fastapi import APIRouter, Request
from pydantic import BaseModel, ValidationError

from starter.client.runs import RunClient
from starter.service.backend import Backend, TheBackend
from starter.service.bodies import unauthenticated
from tidegate.config.secrets import Secret
from tidegate.core.errors import BadInput
from tidegate.runs.keys import branch_name
from tidegate.runs.state import Run

ForgeName = Literal["gitea", "github"]
_SECRETS: dict[ForgeName, Secret] = {
    "gitea": Secret("TIDEGATE_GITEA_WEBHOOK_SECRET"),
    "github": Secret("TIDEGATE_GITHUB_WEBHOOK_SECRET"),
}
_OUR_BRANCHES = branch_name("")


class _Repository(BaseModel):
    full_name: str = ""
    default_branch: str | None = None


class _Head(BaseModel):
    ref: str = ""
    label: str | None = None


class _PullRequest(BaseModel):
    head: _Head = _Head()


class _Delivery(BaseModel):
    """What both forges say alike about a push, a pull request or a review."""

    repository: _Repository | None = None
    pull_request: _PullRequest | None = None
    ref: str | None = None

    @property
    def branch(self) -> str:
        if self.pull_request is None:
            return (self.ref or "").removeprefix("refs/heads/")
        head = self.pull_request.head
        # Once a branch is deleted, Gitea keeps its name only in `label`.
        return (head.label or "") if head.ref.startswith("refs/pull/") else head.ref


class Woken(BaseModel):
    """The ids of the runs that a delivery woke."""

    woken: list[str]


def routers() -> Iterator[APIRouter]:
    """A webhook for each forge whose secret is set."""
    return (_router(forge, secret) for forge, secret in _SECRETS.items() if secret.read())


def _router(forge: ForgeName, secret: Secret) -> APIRouter:
    router = APIRouter(tags=["webhooks"])

    @router.post(f"/webhook/{forge}", name=f"{forge}_webhook", openapi_extra={"security": []})
    async def receive(request: Request, backend: TheBackend) -> Woken:
        """Wakes the runs that a delivery concerns. It must be signed in X-Hub-Signature-256."""
        body = await request.body()
        digest = hmac.digest(secret.require(f"{forge}'s webhook").encode(), body, "sha256")
        signature = request.headers.get("X-Hub-Signature-256", "")
        if not hmac.compare_digest(signature.encode(), f"sha256={digest.hex()}".encode()):
            raise unauthenticated()
        runs = await _concerned(backend, forge, _parse(body))
        # A run may have ended meanwhile.
        woken = [run.id for run in runs if await (await backend.client()).signal(run.id, "wake")]
        return Woken(woken=woken)

    return router


def _parse(body: bytes) -> _Delivery:
    """Read the JSON, which may be a form's field: GitHub sends that unless told otherwise."""
    form = parse_qs(body.decode(errors="replace")) if body.startswith(b"payload=") else {}
    try:
        return _Delivery.model_validate_json(form["payload"][0] if "payload" in form else body)
    except ValidationError:
        raise BadInput("The body is not a forge's delivery.", "Send it as JSON.") from None


async def _concerned(backend: Backend, forge: ForgeName, delivery: _Delivery) -> list[Run]:
    source, branch = delivery.repository or _Repository(), delivery.branch
    configured = {
        each.name.casefold(): each for each in backend.settings.repositories if each.forge == forge
    }
    repository = configured.get(source.full_name.casefold())
    if repository is None:
        return []
    if delivery.pull_request is None and branch == (repository.branch or source.default_branch):
        runs = await (await backend.client()).open_runs()
    elif branch.startswith(_OUR_BRANCHES):
        runs = await _named_by(await backend.client(), branch)
    else:
        return []
    return [run for run in runs if any(e.repository == repository.name for e in run.proposals)]


async def _named_by(client: RunClient, branch: str) -> list[Run]:
    """The branch's open run, by id since Temporal's list lags. The name may end in a phase."""
    name = branch.removeprefix(_OUR_BRANCHES)
    run = await client.find(name) or await client.find(name.rpartition("-")[0])
    return [run] if run and not run.state.is_end else []
