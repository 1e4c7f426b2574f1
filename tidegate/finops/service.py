"""Finds unused tables, one for the gate or all for a scan.

It writes nothing but git's cache and, in the store, each table's usage history.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase

import httpx

from tidegate.catalog.model import Dataset
from tidegate.catalog.observed import Observed, start_of_day
from tidegate.catalog.usage import Bucket, queries_in
from tidegate.catalog.usage_history import UsageHistory, earliest
from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.clients.datahub.builds import read_builds
from tidegate.clients.datahub.observed import UsageSurvey
from tidegate.clients.datahub.usage import read_buckets, stored_bytes, written_before
from tidegate.clients.forges import forge_for
from tidegate.clients.git.analyzer import git_repository
from tidegate.clients.git.repository import GitRepository
from tidegate.config.settings import Settings
from tidegate.core.batches import gather
from tidegate.core.errors import Refused, SetupError, TidegateError, Unavailable
from tidegate.core.table_name import name_endings
from tidegate.core.urns import platform_of, short_name
from tidegate.finops.costs import MONTH, Builds, summarize_builds
from tidegate.finops.datahub import read_holds, read_table_graph
from tidegate.finops.mentions import Mention, find_mentions
from tidegate.finops.model import Scan, UsageAssessment
from tidegate.finops.reads import UsageSummary, summarize_usage
from tidegate.finops.table_graph import Table, TableGraph
from tidegate.finops.verdicts import UsageAssessor, UsageFacts
from tidegate.store import Store

Progress = Callable[[str, int, int], None]
"""Is told what is being done, for which table by number, and of how many."""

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
    store: Store | None = None,
) -> UsageAssessment:
    """Assess one table from fresh reads. An outage raises Unavailable, so a caller can try again.

    The dbt model that builds the table is no consumer, and neither the notice tag nor a deprecation
    changes the verdict. A repository that cannot be searched makes the verdict `unknown`, or with
    `must_search_all` raises SetupError.
    """
    histories = _Histories(store or Store(settings.store_url), is_needed=True)
    reader = _UsageReader(
        settings, http, now, histories, failures_tolerated=0, must_search_all=must_search_all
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
    store: Store | None = None,
) -> Scan:
    """Assess every table in scope. `only` and `platforms` narrow the scope, never the evidence."""
    policy = settings.finops
    histories = _Histories(store or Store(settings.store_url), is_needed=False)
    reader = _UsageReader(settings, http, now, histories, _FAILURES_TOLERATED, progress)
    catalog = [urn async for urn in reader.client.search("dataset")]
    wanted = [
        urn
        for urn in catalog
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
    judgements = (await reader.assessor(graph, listed, catalog)).ranked(sorted(listed))
    return Scan(
        at=now, currency=policy.currency, judgements=judgements, warnings=histories.warnings
    )


def _matches(urn: str, globs: Sequence[str]) -> bool:
    """By the URN, or by the name with any number of its qualifiers."""
    spellings = [urn.lower(), *name_endings(short_name(urn).lower())]
    return any(fnmatchcase(each, glob.lower()) for glob in globs for each in spellings)


@dataclass
class _Histories:
    """The store's usage histories. A scan can do without them, and then says so."""

    store: Store
    is_needed: bool
    warnings: tuple[str, ...] = ()

    async def load(self, urns: Sequence[str]) -> dict[str, UsageHistory]:
        try:
            if self.store.database.exists:
                return await asyncio.to_thread(self.store.usage.load, urns)
        except (SetupError, Unavailable) as error:
            self._tolerate(error, "This scan knows only the usage that DataHub has now.")
        return {}

    async def save(self, kept: dict[str, UsageHistory], now: datetime, oldest: datetime) -> None:
        # A history that could not be loaded must not be overwritten.
        if kept and not self.warnings:
            try:
                await asyncio.to_thread(self.store.usage.save, kept, now)
                await asyncio.to_thread(self.store.usage.prune, oldest)
            except (SetupError, Unavailable) as error:
                self._tolerate(error, "This scan's usage was not kept for later ones.")

    def _tolerate(self, error: TidegateError, effect: str) -> None:
        if self.is_needed:
            raise error
        self.warnings += (f"{effect} {error}",)


@dataclass
class _UsageReader:
    """Reads the usage, costs and code references that assessing tables needs."""

    settings: Settings
    http: httpx.AsyncClient
    now: datetime
    histories: _Histories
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

    async def assessor(
        self, graph: TableGraph, listed: Collection[str], catalog: Iterable[str] | None = None
    ) -> UsageAssessor:
        policy = self.settings.finops
        live = {urn: table for urn, table in graph.tables.items() if table.live}
        holds = await read_holds(self.client, graph, policy.hold_tags)
        reads = await self._activity(live.values(), catalog)
        sizes: dict[str, int] = {}
        builds: dict[str, Builds] = {}

        async def read_costs(table: Table) -> None:
            urn = table.dataset.urn
            is_unread = reads[urn].verdict != "in_use"
            if (is_unread or urn in listed) and (size := await self._size(table)) is not None:
                sizes[urn] = size
            if is_unread and table.producer and (built := await self._builds(table)):
                builds[urn] = built

        await self._for_each("Reading costs", live.values(), read_costs)
        if self.progress:
            self.progress("Searching code", len(live), len(live))
        unread = (table for urn, table in live.items() if reads[urn].verdict != "in_use")
        mentions, unsearched = await self._search({name for each in unread for name in each.names})
        if unsearched and self.must_search_all:
            raise SetupError(unsearched[0])
        findings = UsageFacts(graph, reads, sizes, builds, holds, mentions, unsearched)
        return UsageAssessor(findings, policy, self.now)

    async def _for_each(
        self, doing: str, tables: Collection[Table], read: Callable[[Table], Awaitable[None]]
    ) -> None:
        queue = enumerate(tables, start=1)

        async def work() -> None:
            for number, table in queue:
                if self.progress:
                    self.progress(doing, number, len(tables))
                await read(table)

        await gather(work() for _ in range(_TABLES_AT_ONCE))

    async def _activity(
        self, tables: Collection[Table], catalog: Iterable[str] | None
    ) -> dict[str, UsageSummary]:
        """Add what DataHub has now to each table's history, and judge that."""
        policy, now = self.settings.finops, self.now
        since, accounts = now - policy.reach, self.settings.datahub.service_accounts
        survey = UsageSurvey(self.client, since=since, until=now, catalog=catalog)
        stored = await self.histories.load([urn for each in tables for urn in each.dataset.urns])
        fresh: dict[str, UsageHistory] = {}
        kept: dict[str, UsageHistory] = {}
        reads: dict[str, UsageSummary] = {}
        has_every_day: set[str] = set()

        async def read_own(table: Table) -> None:
            urn, urns = table.dataset.urn, table.dataset.urns
            try:
                buckets = [await read_buckets(self.client, u, since=since, until=now) for u in urns]
                history = UsageHistory.of(buckets)
                fresh[urn] = history.replace(first_active=await self._first_active(table, history))
            except (Refused, Unavailable) as error:
                self._tolerate(error)
                reads[urn] = UsageSummary("unknown", f"Its usage could not be read: {error}")
                return
            self._failures = 0
            survey.note(urn, buckets[0])
            if _counts_idle_days(buckets[0], history, now):
                has_every_day.add(urn)

        async def judge(table: Table) -> None:
            urn = table.dataset.urn
            earlier = stored.get(urn, UsageHistory())
            observed = await self._observed(survey, urn, earlier)
            if urn in has_every_day and not observed.has_hidden_reader:
                observed = Observed()
            for sibling in filter(stored.__contains__, table.dataset.siblings):
                earlier = earlier.plus(stored[sibling].reads_only())
            history = fresh.pop(urn).replace(inferred=observed.spans)
            whole = earlier.plus(history).since(since)
            if whole.observed:
                kept[urn] = earlier.plus(history.settled()).since(since)
            reads[urn] = summarize_usage(whole, policy, accounts, now, observed)

        await self._for_each("Reading usage", tables, read_own)
        readable = [table for table in tables if table.dataset.urn in fresh]
        await self._for_each("Checking coverage", readable, judge)
        await self.histories.save(kept, now, since)
        return reads

    async def _first_active(self, table: Table, history: UsageHistory) -> datetime | None:
        first = earliest(history.first_active, table.traits.created, self.now)
        cutoff = self.now - self.settings.finops.minimum_age
        if table.producer and first and first > cutoff:
            with suppress(Refused):
                if await written_before(self.client, table.dataset.urn, cutoff):
                    return cutoff
        return first

    async def _observed(self, survey: UsageSurvey, urn: str, earlier: UsageHistory) -> Observed:
        covered_since = earlier.inferred[0].since if earlier.inferred else None
        try:
            return await survey.observed(urn, covered_since)
        except Unavailable as error:
            self._tolerate(error)
            return Observed(doubt=f"The rest of its database could not be read: {error}")

    async def _builds(self, table: Table) -> Builds | None:
        try:
            starts, durations = await read_builds(
                self.client, table.dataset.urns, timed_since=self.now - MONTH, until=self.now
            )
        except (Refused, SetupError, Unavailable) as error:
            self._tolerate(error)
            return None
        return summarize_builds(starts, durations, self.now)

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


def _counts_idle_days(buckets: Sequence[Bucket], history: UsageHistory, now: datetime) -> bool:
    """Whether the table has a bucket for every day up to yesterday, also for idle ones."""
    is_unbroken = len(history.counted) == 1 and history.counted[0].until >= start_of_day(now)
    return is_unbroken and any(queries_in(bucket) == 0 for bucket in buckets)


def _mentions(
    git: GitRepository, repository: str, branch: str, names: set[str]
) -> dict[str, list[Mention]]:
    if not (commit := git.head(branch)):
        raise SetupError(f"It has no branch {branch}.", "Correct the repository's `branch`.")
    with git.checkout(commit) as folder:
        return find_mentions(folder, repository, names)
