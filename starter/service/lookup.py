"""The run that a path names, and who may answer it."""

import asyncio
from typing import Annotated

from fastapi import Depends, HTTPException

from starter.client.runs import RunClient
from starter.service.backend import TheDirectory
from tidegate.core.errors import BadInput, SetupError
from tidegate.runs.approval import approver_urns, seats_of
from tidegate.runs.keys import is_run_id
from tidegate.runs.messages import Message
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run
from tidegate.store import Store


async def _run(run_id: str, directory: TheDirectory) -> Run:
    if not is_run_id(run_id):
        raise HTTPException(404, "That is no run's id.")
    try:
        return await directory.get(run_id)
    except SetupError:
        raise
    except BadInput as error:
        raise HTTPException(404, str(error)) from None


TheRun = Annotated[Run, Depends(_run)]


class Rights:
    """One user's, for the length of a request. Answers themselves are judged by the worker."""

    def __init__(self, directory: RunClient, store: Store, user: str) -> None:
        self._directory, self._store, self._user = directory, store, user
        self._known: dict[frozenset[str], bool] = {}

    async def is_approver(self) -> bool:
        names = self._directory.settings.approval.approvers
        return await self._is_among(frozenset(approver_urns(names)))

    async def may_answer(self, run: Run) -> bool:
        if await self.is_approver():
            return True
        assets = list(run.dataset.urns)
        if run.plan:
            plan = await asyncio.to_thread(self._store.blobs.get, run.plan.address, Plan)
            assets = [asset for seat in seats_of(run, plan) for asset in seat.assets]
        return await self._is_among(frozenset(await self._directory.catalog.owners(assets)))

    async def is_awaited_by(self, run: Run) -> bool:
        return (
            run.awaits_approval
            and not run.is_own_request(Message(principal=self._user))
            and all(each.message.principal != self._user for each in run.approvals)
            and await self.may_answer(run)
        )

    async def _is_among(self, principals: frozenset[str]) -> bool:
        if principals not in self._known:
            members = await self._directory.catalog.members(principals)
            self._known[principals] = self._user in members
        return self._known[principals]
