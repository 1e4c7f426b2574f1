"""Finds unused tables, one for the gate or all for a scan.

It writes nothing but git's cache.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from fnmatch import fnmatchcase

import httpx

from tidegate.catalog.model import Dataset
from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.clients.datahub.usage import read_buckets, stored_bytes, written_before
from tidegate.clients.forges import forge_for
from tidegate.clients.git.analyzer import git_repository
from tidegate.clients.git.repository import GitRepository
from tidegate.config.settings import Settings
from tidegate.core.batches import gather
from tidegate.core.errors import Refused, SetupError, TidegateError, Unavailable
from tidegate.core.table_name import name_endings
from tidegate.core.urns import platform_of, short_name
from tidegate.finops.datahub import (
    read_holds,
    read_table_graph,
)
from tidegate.finops.mentions import Mention, find_mentions
from tidegate.finops.model import Scan, UsageAssessment
from tidegate.finops.table_graph import Table, TableGraph
from tidegate.finops.verdicts import UsageAssessor, UsageFacts, UsageSummary, summarize_usage

Progress = Callable[[int, int], None]
"""Is told how many tables have been read, and of how many."""

_TABLES_AT_ONCE = 6
# A scan leaves a few tables unknown rather than fail. More than these in a row are an outage.
_FAILURES_TOLERATED = 20


async def assess_table(
    settings: Settings,
    http: httpx.AsyncClient,
    dataset: Dataset,
    *,
    now: datetime,
    must_search_all: bool = False,
) -> UsageAssessment:
    """Assess one table from fresh reads. An outage raises Unavailable, so a caller can try again.

    The dbt model that builds the table is no consumer, and neither the notice tag nor a deprecation
    changes the verdict. A repository that cannot be searched makes the verdict `unknown`, or with
    `must_search_all` raises SetupError.
    """
    reader = _UsageReader(
        settings, http, now, failures_tolerated=0, must_search_all=must_search_all
    )
    graph = await reader.graph(dataset.urns)
    if (urn := graph.node_of[dataset.urn]) not in graph.tables:
        return UsageAssessment(
            dataset=dataset, verdict="unknown", reasons=("DataHub does not have it.",)
        )
    return (await reader.assessor(graph, {urn})).assess(urn)


async def scan(
    settings: Settings,
    http: httpx.AsyncClient,
    *,
    now: datetime,
    only: Sequence[str] = (),
    platforms: Sequence[str] = (),
    progress: Progress | None = None,
) -> Scan:
    """Assess every table in scope. `only` and `platforms` narrow the scope, never the evidence."""
    policy = settings.finops
    reader = _UsageReader(settings, http, now, _FAILURES_TOLERATED, progress)
    wanted = [
        urn
        async for urn in reader.client.search("dataset")
        if _matches(urn, policy.scope)
        and (not only or _matches(urn, only))
        and (not platforms or platform_of(urn).lower() in map(str.lower, platforms))
    ]
    graph = await reader.graph(wanted)
    tables = (graph.tables.get(graph.node_of[urn]) for urn in wanted)
    listed = {
        table.dataset.urn
        for table in tables
        if table and table.live
        if not any(_matches(urn, policy.exclude) for urn in table.dataset.urns)
    }
    judgements = (await reader.assessor(graph, listed)).ranked(sorted(listed))
    return Scan(at=now, currency=policy.currency, judgements=judgements)


def _matches(urn: str, globs: Sequence[str]) -> bool:
    """By the URN, or by the name with any number of its qualifiers."""
    spellings = [urn.lower(), *name_endings(short_name(urn).lower())]
    return any(fnmatchcase(each, glob.lower()) for glob in globs for each in spellings)


@dataclass
class _UsageReader:
    """Reads the usage, sizes and code references that assessing tables needs."""

    settings: Settings
    http: httpx.AsyncClient
    now: datetime
    failures_tolerated: int
    progress: Progress | None = None
    must_search_all: bool = False
    client: DataHubClient = field(init=False)
    _failures: int = 0

    def __post_init__(self) -> None:
        self.client = DataHubClient(self.settings.datahub, self.http)

    async def graph(self, urns: Sequence[str]) -> TableGraph:
        budget = DataHubReader(self.client, self.settings.datahub).budget
        return await read_table_graph(self.client, urns, budget)

    async def assessor(self, graph: TableGraph, listed: Collection[str]) -> UsageAssessor:
        policy = self.settings.finops
        live = {urn: table for urn, table in graph.tables.items() if table.live}
        holds = await read_holds(self.client, graph, policy.hold_tags)
        reads: dict[str, UsageSummary] = {}
        sizes: dict[str, int] = {}
        queue = iter(live.items())

        async def work() -> None:
            for urn, table in queue:
                reads[urn] = await self._activity(table)
                if urn in listed and (size := await self._size(table)) is not None:
                    sizes[urn] = size
                if self.progress:
                    self.progress(len(reads), len(live))

        await gather(work() for _ in range(_TABLES_AT_ONCE))
        unread = (table for urn, table in live.items() if reads[urn].verdict != "in_use")
        mentions, unsearched = await self._search({name for each in unread for name in each.names})
        if unsearched and self.must_search_all:
            raise SetupError(unsearched[0])
        findings = UsageFacts(graph, reads, sizes, holds, mentions, unsearched)
        return UsageAssessor(findings, policy, self.now)

    async def _activity(self, table: Table) -> UsageSummary:
        policy, now = self.settings.finops, self.now
        try:
            buckets = [
                await read_buckets(self.client, urn, since=now - policy.reach, until=now)
                for urn in table.dataset.urns
            ]
            reads = summarize_usage(buckets, policy, self.settings.datahub.service_accounts, now)
            if reads.verdict == "candidate" and table.producer and table.traits.created:
                cutoff = now - policy.minimum_age
                with suppress(Refused):
                    if await written_before(self.client, table.dataset.urn, cutoff):
                        reads = replace(reads, first_active=cutoff)
        except (Refused, Unavailable) as error:
            self._tolerate(error)
            return UsageSummary("unknown", f"Its usage could not be read: {error}")
        self._failures = 0
        return reads

    async def _size(self, table: Table) -> int | None:
        try:
            return await stored_bytes(self.client, table.dataset)
        except (Refused, Unavailable) as error:
            self._tolerate(error)
            return None

    async def _search(self, names: set[str]) -> tuple[dict[str, list[Mention]], list[str]]:
        mentions: dict[str, list[Mention]] = defaultdict(list)
        unsearched = []
        for repository in self.settings.repositories if names else ():
            try:
                forge = forge_for(repository, self.http)
                git = git_repository(forge, self.settings.data_dir)
                branch = await forge.base_branch()
                found = await asyncio.to_thread(_mentions, git, repository.name, branch, names)
            except TidegateError as error:
                self._tolerate(error)
                unsearched.append(f"The code of {repository.name} could not be searched: {error}")
            else:
                for name, places in found.items():
                    mentions[name] += places
        return mentions, unsearched

    def _tolerate(self, error: TidegateError) -> None:
        if isinstance(error, Unavailable):
            self._failures += 1
            if self._failures > self.failures_tolerated:
                raise error


def _mentions(
    git: GitRepository, repository: str, branch: str, names: set[str]
) -> dict[str, list[Mention]]:
    if not (commit := git.head(branch)):
        raise SetupError(f"It has no branch {branch}.", "Correct the repository's `branch`.")
    with git.checkout(commit) as folder:
        return find_mentions(folder, repository, names)
