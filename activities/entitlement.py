"""Who may answer a run, by today's owners. The worker judges by it, and the page offers by it."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable
from functools import partial
from typing import Any, TypeVar, cast

from tidegate.change.evidence.attestation import attested_obligations, why_not_attester
from tidegate.change.evidence.model import EvidenceReport
from tidegate.change.model import evidence_of
from tidegate.clients.datahub import DataHubReader
from tidegate.config import Settings
from tidegate.core.errors import BadInput
from tidegate.core.value import Value
from tidegate.drift.burst import BurstRun
from tidegate.drift.burst_plan import OTHERS_FINDINGS, approvals_by_table
from tidegate.reports.names import person
from tidegate.runs.approval import (
    approver_urns,
    authorize_owner,
    required_approvals,
    select_findings,
)
from tidegate.runs.messages import Action, Authorization, Message
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run

T = TypeVar("T")
V = TypeVar("V", bound=Value)


class Entitlement:
    """Judges messages to one state of a run. It reads nothing twice, so it must not be kept."""

    def __init__(
        self,
        run: Run,
        settings: Settings,
        catalog: DataHubReader,
        load: Callable[[str, Any], Awaitable[Any]],
    ) -> None:
        self._run, self._settings, self._catalog, self._load = run, settings, catalog, load
        self._approvers = approver_urns(settings.approval.approvers)
        self._read: dict[Hashable, asyncio.Future[Any]] = {}

    async def of(self, action: Action, message: Message) -> Authorization:
        """Say whether the message's principal may send it."""
        run = self._run
        if action == "evidence":  # it is judged by its bindings, whoever brings it
            return Authorization()
        if action == "attest":
            return Authorization(refusal=await self._why_not_attested(message))
        if message.command and (objection := self._settings.evidence.objection_to(message.command)):
            return Authorization(refusal=objection)
        if action == "reject" and run.is_own_request(message):
            return Authorization()
        finding_ids = select_findings((await self.plan(run)).findings, message.finding)
        if message.principal in await self._members(self._approvers):
            return Authorization(finding_ids=finding_ids)
        owners = await self._required_owners(action, message, finding_ids)
        users = await asyncio.gather(*map(self._members, owners))
        found = authorize_owner(run, message.principal, owners, users)
        is_burst_waiver = isinstance(run, BurstRun) and action == "waive"
        if is_burst_waiver and finding_ids and any(message.principal not in e for e in users):
            return Authorization(refusal=found.refusal or OTHERS_FINDINGS)
        return found if found.refusal else found.replace(finding_ids=finding_ids)

    async def people(self, action: Action) -> frozenset[str]:
        """The owners and approvers whose word counts for this action, be one the requester."""
        groups = [*await self._required_owners(action, Message(), ()), self._approvers]
        return frozenset().union(*await asyncio.gather(*map(self._members, groups)))

    async def plan(self, run: Run) -> Plan:
        """The plan of the run, or of one of its tables."""
        assert run.plan, "messages wait for a plan"
        return await self.stored(run.plan.address, Plan)

    async def stored(self, address: str, kind: type[V]) -> V:
        """A value from the store."""
        return cast(V, await self._once(address, lambda: self._load(address, kind)))

    async def _required_owners(
        self, action: Action, message: Message, finding_ids: tuple[str, ...]
    ) -> list[frozenset[str]]:
        run = self._run
        required = required_approvals(run, await self.plan(run))
        if isinstance(run, BurstRun):
            plans = {each.id: await self.plan(each) for each in run.open_tables if each.plan}
            required = approvals_by_table(run, plans, action, message, finding_ids)
        return await asyncio.gather(*(self._owners(each.assets) for each in required))

    async def _why_not_attested(self, message: Message) -> str | None:
        run = self._run
        if (coverage := evidence_of(run).coverage) is None:
            return run.evidence_refusal("attest") or "The obligations are not known yet. Try again."
        report = await self.stored(coverage.dossier, EvidenceReport)
        try:
            asset, *_ = attested_obligations(report, message)
        except BadInput as refusal:
            return str(refusal)
        return why_not_attester(
            message.principal,
            asset.name,
            requester=run.requested_by,
            owners=await self._members(await self._owners((asset.asset, *asset.siblings))),
            deputies=await self._members((*await self._owners(run.dataset.urns), *self._approvers)),
            name=partial(person, run, plan=await self.plan(run)),
        )

    async def _owners(self, assets: tuple[str, ...]) -> frozenset[str]:
        return await self._once(assets, lambda: self._catalog.owners(assets, self._run.moved_urns))

    async def _members(self, principals: Iterable[str]) -> frozenset[str]:
        named = frozenset(principals)
        return await self._once(named, lambda: self._catalog.members(named))

    async def _once(self, key: Hashable, read: Callable[[], Awaitable[T]]) -> T:
        if key not in self._read:
            self._read[key] = asyncio.ensure_future(read())
        return cast(T, await self._read[key])
