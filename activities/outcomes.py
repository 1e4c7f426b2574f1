"""Leaves a finished run's outcome in DataHub: its decision, its story and its audit chain."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import get_args

from temporalio import activity

from activities.resources import Activities, Resources
from activities.runtime import is_open
from tidegate.catalog.fingerprints.model import CatalogFingerprint, Fact, FactName
from tidegate.catalog.properties import DECISIONS
from tidegate.change.datahub import withdraw_assertions
from tidegate.change.evidence.model import EvidenceReport, Obligation
from tidegate.change.model import ChangeRun
from tidegate.clients.datahub.decisions import read_decisions
from tidegate.clients.datahub.snapshot import read_fingerprint
from tidegate.clients.datahub.writing.moved import record_move
from tidegate.clients.datahub.writing.writer import DecisionWriter
from tidegate.core.errors import BadInput, DataLost, SetupError
from tidegate.core.prose import paragraph
from tidegate.core.urns import entity_type
from tidegate.drift.rules import DriftRun, confirmed_move
from tidegate.finops.datahub import RetirementWriter
from tidegate.finops.model import FinOpsRun
from tidegate.incident.datahub import answers_in, receipt_properties
from tidegate.incident.model import IncidentRun
from tidegate.incident.playbooks import HOLDERS
from tidegate.kinds import AnyRun
from tidegate.reports import notices
from tidegate.reports.decision import columns_of, decision_of, decision_prose
from tidegate.runs.audit import AuditEntry, disagreement, first_break
from tidegate.runs.decisions.documents import RunRecord, as_properties, chain_fits
from tidegate.runs.decisions.model import Advisory, Decision
from tidegate.runs.decisions.precedents import terms_of
from tidegate.runs.plan import Plan
from tidegate.runs.repo_change import RepoAnalysis
from tidegate.runs.state import Run, State

Advise = Callable[[Decision, Plan | None], Awaitable[Advisory | None]]
"""Words a decision's rationale. It must answer soon and never raise."""


class OutcomeActivities(Activities):
    """Writes back how a run ended."""

    def __init__(self, resources: Resources, advise: Advise) -> None:
        super().__init__(resources)
        self._advise = advise

    @activity.defn(name="record_outcome")
    async def record_outcome(self, run: AnyRun) -> None:
        """Take the pending tag off, settle a drift's incident, and record the decision."""
        assert run.ending, "workflows conclude before they record"
        writer = self._resources.writer(run)
        # An earlier run that was terminated, or could not tidy up, has left the tag on.
        if run.published or run.attempt > 1 or await writer.has_dead_holder(is_open):
            await writer.release_pending_tag(is_open)
        # The incident of an earlier attempt that was blocked is no breakage for this one to report.
        if isinstance(run, DriftRun) and (run.published or run.ending.repaired):
            await writer.settle_incident(run.ending, notices.incident_outcome(run, run.ending))
            await writer.resolve_incidents(each.incident for each in run.settles)
        if isinstance(run, DriftRun) and (move := confirmed_move(run)):
            await record_move(writer, move.new_table)
        await self.record_decision(run)

    @activity.defn(name="record_decision")
    async def record_decision(self, run: AnyRun) -> None:
        """Mark the dataset with the run's decision, and publish the document that tells of it."""
        resources, ending = self._resources, run.ending
        assert ending, "workflows conclude before they record"
        # An earlier retirement that was terminated, or could not tidy up, has left its notice up.
        if isinstance(run, FinOpsRun) and run.attempt > 1 and not run.published:
            tag = resources.settings.finops.notice_tag
            await RetirementWriter(resources.writer(run), run, tag).take_notice_down()
        await withdraw_assertions(
            resources.writer(run),
            await self._obligations(run),
            is_open,
            abandoned=not ending.state.is_done,
        )
        plan = await resources.plan_if_kept(run)
        merged = [
            (each.label, analysis)
            for each in run.all_repo_changes
            if each.is_merged and each.offered
            if (analysis := await resources.get_if_kept(each.offered.examination, RepoAnalysis))
        ]
        terms, facts = await self._terms(run), await self._fingerprint(run)
        decision = decision_of(run, ending, plan, merged, facts, terms)
        decision = decision.replace(advisory=await self._advise(decision, plan))
        writer = DecisionWriter(resources.writer(run), decision, run.title)
        await writer.raise_blocked_incident(
            (paragraph(ending.reason), *notices.incident_description(run))
        )
        if ending.state == State.COMPLETED:
            earlier = await read_decisions(resources.datahub, run.dataset)
            await writer.resolve_blocked_incidents(earlier.found)
        await writer.mark_assets()
        chain = await self._chain(run)
        told = decision_prose(run, ending, plan, merged, decision, chained=chain_fits(chain))
        # Last, because the document is the done mark.
        await writer.publish(RunRecord.of(run, ending), chain, told)

    @activity.defn(name="record_receipts")
    async def record_receipts(self, run: IncidentRun) -> None:
        """Write an incident's document with its receipts, in place of an earlier execution's."""
        assert run.ending, "workflows conclude before they record"
        resources, response = self._resources, run.response
        writer, plan = resources.writer(run), await resources.plan_if_kept(run)
        decision = decision_of(run, run.ending, plan, (), await self._fingerprint(run), ())
        chain = await self._chain(run)
        decision = decision.replace(answers=answers_in(chain) or decision.answers)
        exposed = (each.urn for each in response.exposed if entity_type(each.urn) in HOLDERS)
        await writer.rewrite_document(
            decision.title,
            decision_prose(run, run.ending, plan, (), decision, chained=chain_fits(chain)),
            [*await writer.assets(), *exposed, DECISIONS.urn],
            RunRecord.of(run, run.ending).as_properties()
            | as_properties(decision, chain)
            | receipt_properties(response.alarm, response.receipts),
        )

    async def _obligations(self, run: Run) -> list[Obligation]:
        """The obligations that a change last told DataHub of, or was about to."""
        if not isinstance(run, ChangeRun):
            return []
        coverage = run.evidence.coverage
        return [
            status.obligation
            for address in {run.submissions.announced, coverage.dossier if coverage else None}
            if (report := await self._resources.get_if_kept(address, EvidenceReport))
            for status in report.standings
        ]

    async def _terms(self, run: Run) -> list[str]:
        """The glossary terms that a change's columns had when it was analyzed."""
        if isinstance(run, ChangeRun) and run.migration:
            with suppress(DataLost):
                return list(terms_of((await self._resources.analysis(run)).surroundings))
        return []

    async def _fingerprint(self, run: Run) -> CatalogFingerprint:
        """Read after the run's own effects, which would otherwise make its decision stale."""
        client, settings = self._resources.datahub, self._resources.settings.datahub
        direct = run.direct if isinstance(run, ChangeRun) else None
        urn = (direct.tables[0].new_urn if direct else None) or run.dataset.urn
        if isinstance(run, DriftRun) and run.place and confirmed_move(run):
            urn = run.place.new_urn or urn
        unknown = Fact(fingerprint="", count=0, unknown="DataHub no longer had the dataset.")
        nothing = dict.fromkeys(get_args(FactName), unknown)
        try:
            found = await read_fingerprint(client, settings, urn, columns_of(run))
        except SetupError:
            raise
        except BadInput:
            return CatalogFingerprint(dataset=run.dataset.urn, by_name=nothing)
        return found.replace(by_name=nothing) if found.deleted else found

    async def _chain(self, run: Run) -> tuple[AuditEntry, ...]:
        """The audit entries, or none if the store lost or altered any: DataHub vouches for them."""
        saved = await asyncio.to_thread(self._resources.store.journal.export, run.id)
        entries = saved.entries[: run.chain.length] if saved else ()
        faulty = first_break(run.id, entries) or disagreement(entries, run.chain, "the run")
        return () if faulty else entries
