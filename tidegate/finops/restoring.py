"""Restores a retired table: in DataHub, in its ticket, and in the code that built it."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal

import httpx

from tidegate.catalog.model import Dataset, may_write
from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.clients.datahub.decisions import read_decisions
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.once import edit_aspect
from tidegate.clients.forges import forge_for
from tidegate.clients.git.analyzer import PrepareFailed, RepoAnalyzer
from tidegate.clients.jira import JiraClient
from tidegate.config.settings import RepositorySettings, Settings
from tidegate.core.errors import Refused, SetupError, TidegateError
from tidegate.core.markdown import without_references
from tidegate.core.prose import Bullets, Code, Prose, paragraph
from tidegate.core.urns import short_name
from tidegate.core.value import Value
from tidegate.core.wording import one_line
from tidegate.finops.datahub import mark_restored, read_deprecations, read_table_graph, retiring_run
from tidegate.finops.disabling import disable_producer, enable_producer
from tidegate.finops.model import Deprecations, Producer
from tidegate.finops.rules import is_retirement, stands
from tidegate.patching.model import FilePatch, PatchReport
from tidegate.runs.decisions.model import Staleness
from tidegate.runs.forge import PullRequest
from tidegate.runs.keys import branch_name, document_urn, ticket_label
from tidegate.runs.repo_change import RepoAnalysis


class Enabling(Value):
    """What became of the table's dbt node in one repository that has it, or could not be read."""

    repository: str
    result: Literal["pull_request", "enabled", "shadow", "by_hand", "failed"]
    pull_request: PullRequest | None = None
    detail: str = ""


class Restoration(Value):
    """What `restore` found and did."""

    dataset: Dataset
    result: Literal["restored", "shadow", "not_deprecated", "not_ours"]
    before: Deprecations
    tickets_left_open: tuple[str, ...] = ()
    enablings: tuple[Enabling, ...] = ()
    missing_node: str | None = None
    """The dbt node that built the table, if no configured repository has it any more."""

    @property
    def needs_person(self) -> bool:
        failed = any(each.result in ("by_hand", "failed") for each in self.enablings)
        return failed or self.result == "not_ours"


async def restore(
    settings: Settings, http: httpx.AsyncClient, dataset_name: str, *, by: str, now: datetime
) -> Restoration:
    """Undo a retirement, and offer to enable the table's dbt node again.

    The pull requests come last, so that no forge holds up calling off the drop. A second try
    finds the run through its decision, and opens those that are missing.
    """
    client = DataHubClient(settings.datahub, http)
    catalog = DataHubReader(client, settings.datahub)
    dataset = await catalog.resolve(dataset_name)
    before = await read_deprecations(client, dataset, settings.datahub.actor)
    done = Restoration(
        dataset=dataset, result="not_ours" if before.theirs else "not_deprecated", before=before
    )
    run_id = max(before.ours.values(), default=None) or await _undone_run(client, done)
    if run_id is None:
        return done
    if not (settings.shadow or may_write(dataset, settings.datahub.write_allowlist)):
        raise SetupError(
            f"{dataset.urn} is not on the write allow-list, so nothing was written.",
            "Add it to datahub.write_allowlist and try again.",
        )
    if before.ours and settings.shadow:
        done = done.replace(result="shadow")
    elif before.ours:
        left_open = await _undo(settings, http, done, by, now)
        done = done.replace(result="restored", tickets_left_open=tuple(left_open))
    graph = await read_table_graph(client, dataset.urns, catalog.budget)
    table = graph.tables.get(graph.node_of[dataset.urn])
    offer = _Offer(
        settings, http, run_id, dataset.table, table.last_producer if table else None, now
    )
    found = [await offer.make_in(each) for each in settings.repositories]
    enablings = tuple(filter(None, found))
    missing = offer.producer.unique_id if offer.producer and not enablings else None
    return done.replace(enablings=enablings, missing_node=missing)


async def _undone_run(client: DataHubClient, found: Restoration) -> str | None:
    """The run that retired the table last, if its deprecation has been lifted."""
    decisions = (await read_decisions(client, found.dataset)).found
    last = next(filter(is_retirement, decisions), None)
    return last.run_id if last and not stands(last, found.before) else None


async def _undo(
    settings: Settings, http: httpx.AsyncClient, found: Restoration, by: str, now: datetime
) -> list[str]:
    """Close the ticket, mark the decision stale and lift the deprecation. Returns open tickets."""
    client, actor = DataHubClient(settings.datahub, http), settings.datahub.actor
    dataset, before = found.dataset, found.before
    news = f"{short_name(by)} restored {dataset.table} on {now:%Y-%m-%d}."
    stale = mark_restored(Staleness(at=now, reasons=(news,)), edits.stamp(now, actor))
    left_open: list[str] = []
    for run_id in sorted(set(before.ours.values())):
        if settings.jira:
            left_open += await _call_off_drop(JiraClient(settings.jira, http), run_id, news)
        await edit_aspect(client, document_urn(run_id), "documentInfo", stale)
    # Last, because a second try finds the ticket and the decision through the deprecation.
    undo = edits.undo_deprecation(lambda each: retiring_run(each, actor) is not None)
    for urn in before.ours:
        await edit_aspect(client, urn, "deprecation", undo)
    return left_open


async def _call_off_drop(jira: JiraClient, run_id: str, news: str) -> list[str]:
    """Close the run's tickets, and return the keys of those that Jira would not close."""
    text = (paragraph(f"Do not drop the table: {news} This undoes the run ", Code(run_id), "."),)
    left_open = []
    for ticket in await jira.find_tickets(ticket_label(run_id)):
        await jira.ensure_comment(ticket.id, "restored", text)
        try:
            await jira.ensure_description(ticket.id, text)
            await jira.ensure_closed(ticket.id)
        except Refused:
            left_open.append(ticket.key)
    return left_open


@dataclass(frozen=True)
class _Offer:
    """Opens the pull requests that enable a retired table's dbt node."""

    settings: Settings
    http: httpx.AsyncClient
    run_id: str
    table: str
    producer: Producer | None
    now: datetime

    async def make_in(self, repository: RepositorySettings) -> Enabling | None:
        """Find or open the pull request. None if the repository does not have the node."""
        try:
            return await self._make_in(repository)
        except TidegateError as error:
            return Enabling(repository=repository.name, result="failed", detail=str(error))

    async def _make_in(self, repository: RepositorySettings) -> Enabling | None:
        forge, branch = forge_for(repository, self.http), branch_name(self.run_id, "restore")
        outcome = Enabling(repository=repository.name, result="pull_request")
        base = await forge.base_branch()
        if earlier := await forge.find_pull_requests(branch, base):
            return outcome.replace(pull_request=earlier[-1])
        analyzer = RepoAnalyzer.of(forge, repository, self.settings)
        if not (commit := await asyncio.to_thread(analyzer.git.head, base)):
            raise SetupError(f"It has no branch {base}.", "Correct the repository's `branch`.")
        disabling = await forge.find_pull_requests(branch_name(self.run_id), base)
        merge = next((each.merge_commit for each in disabling if each.merge_commit), None)
        report = await asyncio.to_thread(self._edits, analyzer, commit, merge)
        if not report.builds:
            return None
        if reasons := [f"{f.path}: {each.reason}" for f in report.manual for each in f.findings]:
            return outcome.replace(result="by_hand", detail=" ".join(reasons))
        if not report.files or self.settings.shadow:
            return outcome.replace(result="shadow" if report.files else "enabled")
        title = without_references(one_line(f"Build {self.table} again"))
        message = f"{title}\n\nTidegate-Run: {self.run_id}\n"
        files = {file.path: file.content_after for file in report.patched}
        ours = await asyncio.to_thread(analyzer.git.commit, commit, files, message, self.now)
        # A branch that is there already is an earlier try's, and stays.
        await asyncio.to_thread(analyzer.git.push, branch, ours, None)
        pull = await forge.create_pull_request(branch, base, title, self._description(report))
        return outcome.replace(pull_request=pull)

    def _edits(self, analyzer: RepoAnalyzer, commit: str, merge: str | None) -> PatchReport:
        """The edit that disabled the node is worked out again, from the base before its merge."""
        prepared = bool(analyzer.repository.prepare)

        def examine(at: str, edit: Callable[..., PatchReport]) -> PatchReport:
            def analysis(folder: Path) -> RepoAnalysis:
                report = edit(folder, self.table, self.producer, honour_ignores=prepared)
                return RepoAnalysis(report=report)

            return analyzer.examine(at, analysis, verify=False).report

        disabling: Sequence[FilePatch] = ()
        with suppress(Refused, PrepareFailed):  # the commit is gone, or too old to prepare
            if merge and (before := analyzer.git.first_parent(merge)):
                disabling = examine(before, disable_producer).patched
        return examine(commit, partial(enable_producer, disabling=disabling))

    def _description(self, report: PatchReport) -> Prose:
        return (
            paragraph(
                Code(self.table),
                " has been restored, which undoes the run ",
                Code(self.run_id),
                ". This has dbt build and test it again. Until then its data stays as it is.",
            ),
            Bullets(tuple((Code(file.path), f": {file.method}") for file in report.patched)),
            paragraph("tidegate neither updates nor merges this pull request."),
        )
