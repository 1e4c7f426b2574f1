"""Decides from usage statistics, lineage and code whether each table is used, and ranks them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tidegate.catalog.usage import DAY, Bucket, queries_in
from tidegate.config.policies import FinOpsSettings
from tidegate.core.urns import entity_type, short_name, user_urn
from tidegate.core.wording import count, day, listed
from tidegate.finops.mentions import Mention, references
from tidegate.finops.model import Dependent, ObservedPeriod, UsageAssessment, UsageVerdict
from tidegate.finops.rebuilding import rebuild_warning
from tidegate.finops.table_graph import MOST_NAMED, Table, TableGraph, Traits

_READERS_NAMED = 3
_TERABYTE = 10**12
_ORDER: tuple[UsageVerdict, ...] = ("candidate", "unknown", "in_use")
_KINDS = {
    "dataset": "table",
    "dataJob": "job",
    "dataProcessInstance": "job run",
    "mlFeature": "ML feature",
    "mlPrimaryKey": "ML key",
    "mlModel": "ML model",
    "mlModelGroup": "ML model group",
}


@dataclass(frozen=True, slots=True)
class UsageSummary:
    """A summary of a table's usage buckets, which are too many to hold for a whole catalog."""

    verdict: UsageVerdict
    reason: str
    readers: tuple[str, ...] = ()
    """The latest first."""
    observed: ObservedPeriod | None = None
    first_counted: datetime | None = None
    first_active: datetime | None = None
    """The earliest query or write. Idle days can be filled in for a table that did not exist."""


@dataclass(frozen=True)
class UsageFacts:
    """All that was read about the tables, from DataHub and the repositories."""

    graph: TableGraph
    activity: Mapping[str, UsageSummary]
    """For every live table."""
    sizes: Mapping[str, int]
    holds: Mapping[str, str]
    """The names of the tags and terms that protect a table, by URN."""
    mentions: Mapping[str, Sequence[Mention]]
    unsearched: Sequence[str]
    """A sentence for each repository that could not be read."""


@dataclass
class _Reasons:
    """What speaks for keeping a table, and what is not known."""

    uses: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    consumers: list[Dependent] = field(default_factory=list)


class UsageAssessor:
    """Gives each table a verdict, from its own use and that of everything that it feeds."""

    def __init__(self, findings: UsageFacts, policy: FinOpsSettings, now: datetime) -> None:
        self._found, self._policy, self._now = findings, policy, now
        self._graph = graph = findings.graph
        live = {urn: table for urn, table in graph.tables.items() if table.live}
        self._own = {urn: self._own_case(table) for urn, table in live.items()}
        used = [urn for urn, case in self._own.items() if case.uses]
        doubted = [urn for urn, case in self._own.items() if case.doubts and not case.uses]
        ghosts = [urn for urn, asset in graph.others.items() if asset.ghost]
        self._used = graph.downstream_among([*used, *filter(self._is_active, graph.others)])
        self._doubted = graph.downstream_among([*doubted, *ghosts])
        self._undeprecated = graph.downstream_among(
            urn for urn, table in live.items() if not table.traits.deprecated_by
        )

    def ranked(self, urns: Sequence[str]) -> tuple[UsageAssessment, ...]:
        """Assess tables: candidates first, dearest first, but none before a candidate it feeds."""
        judged = sorted(map(self.assess, urns), key=_rank)
        offered = {each.dataset.urn: each for each in judged if each.verdict == "candidate"}
        chains = (offered[urn] for urn in self._graph.leaves_first(offered) if urn in offered)
        return (*chains, *judged[len(offered) :])

    def assess(self, urn: str) -> UsageAssessment:
        table = self._graph.tables[urn]
        case = self._whole_case(urn) if table.live else _Reasons(doubts=["It is soft-deleted."])
        verdict: UsageVerdict = "in_use" if case.uses else "unknown" if case.doubts else "candidate"
        reasons = [*case.uses, *case.doubts]
        reads = self._found.activity.get(urn)
        if reads and reads.verdict == "candidate":
            reasons.append(reads.reason)
        after = self._to_go_first(urn) if verdict == "candidate" else ()
        if after:
            reasons.insert(0, f"First retire what it feeds: {listed([*map(short_name, after)])}.")
        warning = rebuild_warning(table)
        if warning and verdict == "candidate":
            reasons.append(warning)
        if actor := table.traits.deprecated_by:
            reasons.append(_already_deprecated(actor))
        size = self._found.sizes.get(urn)
        price = self._policy.prices.get(table.dataset.platform.lower())
        if verdict == "candidate":
            reasons += _why_no_cost(table, size, price)
        return UsageAssessment(
            dataset=table.dataset,
            verdict=verdict,
            reasons=tuple(reasons),
            consumers=tuple(case.consumers),
            observed=reads.observed if reads else None,
            after=after,
            size_bytes=size,
            monthly_cost=None if size is None or price is None else size * price / _TERABYTE,
            is_view=table.traits.is_view,
            producer=table.producer,
            deprecated_by=table.traits.deprecated_by,
            rebuild_warning=warning,
        )

    def _own_case(self, table: Table) -> _Reasons:
        found, urn, case = self._found, table.dataset.urn, _Reasons()
        reads = found.activity[urn]
        if held := [found.holds[label] for label in table.traits.labels if label in found.holds]:
            case.uses.append(f"It is on hold, by the tag {listed(held)}.")
        if reads.verdict != "candidate":
            (case.uses if reads.verdict == "in_use" else case.doubts).append(reads.reason)
        case.consumers += (
            Dependent(kind="user", name=short_name(user), urn=user)
            for user in reads.readers[:MOST_NAMED]
        )
        below = (self._graph.tables.get(child) for child in self._graph.children.get(urn, ()))
        fed = [child for child in below if child and child.live]
        if reads.verdict != "in_use" and (places := references(table, fed, found.mentions)):
            more = f" and {count(len(places) - 1, 'more place')}" if places[1:] else ""
            case.uses.append(f"Code refers to it, in {places[0]}{more}.")
            case.consumers += (Dependent(kind="code", name=each) for each in places[:MOST_NAMED])
        if not case.uses:
            case.doubts[:0] = self._youth(table, reads)
        return case

    def _youth(self, table: Table, reads: UsageSummary) -> Iterator[str]:
        age, created = self._policy.minimum_age, table.traits.created
        cutoff = end_of_day(self._now) - age
        needed = f"tables are left alone for {count(age.days, 'day')}"
        # dbt creates its tables anew with each run, so there the date may be the last build's.
        rebuilt = table.producer and reads.first_active and reads.first_active <= cutoff
        if created and created > cutoff and not rebuilt:
            yield f"It is new: it was created on {day(created)}, and {needed}."
        first = reads.first_counted
        if not created and reads.verdict == "candidate" and first and first > cutoff:
            yield f"It may be new: nothing shows it before {day(first)}, and {needed}."

    def _whole_case(self, urn: str) -> _Reasons:
        own = self._own[urn]
        case = _Reasons([*own.uses], [*own.doubts], [*own.consumers])
        for consumer, step in self._used.get(urn, {}).items():
            case.uses.append(self._feeding(consumer, step, "which is in use"))
            case.consumers.append(Dependent(kind="asset", name=self._name(consumer), urn=consumer))
        if not case.uses:
            doubted = self._doubted.get(urn, {}).items()
            case.doubts += (self._feeding(*each, "which may be in use") for each in doubted)
            case.doubts += (f"Its lineage is incomplete. {gap}" for gap in self._graph.gaps)
            case.doubts += self._found.unsearched
        return case

    def _feeding(self, consumer: str, step: str, state: str) -> str:
        kind = entity_type(consumer)
        through = "" if step == consumer else f" through {self._name(step)}"
        feeds = f"It feeds the {_KINDS.get(kind, kind)} {self._name(consumer)}{through}"
        if case := self._own.get(consumer):
            return f"{feeds}, {state}. ({(case.uses or case.doubts)[0]})"
        is_ghost = self._graph.others[consumer].ghost
        return f"{feeds}, of which DataHub knows only the name." if is_ghost else f"{feeds}."

    def _name(self, urn: str) -> str:
        other = self._graph.others.get(urn)
        return (other and other.title) or short_name(urn)

    def _is_active(self, urn: str) -> bool:
        """A dashboard, job or model counts while it exists. One run of a job counts for a time."""
        ran = self._graph.traits.get(urn, Traits()).created
        is_past = ran is not None and ran < self._now - self._policy.reach
        return self._graph.others[urn].live and not is_past

    def _to_go_first(self, urn: str) -> tuple[str, ...]:
        """Tables that feed each other have no leaf, so none of them waits for another."""
        below = self._undeprecated.get(urn, {})
        return tuple(each for each in below if urn not in self._undeprecated.get(each, {}))


def summarize_usage(
    by_sibling: Sequence[Sequence[Bucket]],
    policy: FinOpsSettings,
    service_accounts: Iterable[str],
    now: datetime,
) -> UsageSummary:
    """Sum up usage. Any sibling's reads count; only the first with statistics proves idleness."""
    ignored = {user_urn(account).casefold() for account in service_accounts}
    counted = [[b for b in buckets if queries_in(b) is not None] for buckets in by_sibling]
    own = sorted(next(filter(None, counted), []), key=lambda bucket: bucket.start)
    if not own:
        return UsageSummary("unknown", "DataHub has no usage statistics for it.")
    busy = [bucket for buckets in counted for bucket in buckets if queries_in(bucket)]
    busy.sort(key=lambda bucket: bucket.start, reverse=True)
    observed = _newest_stretch(own, now)
    readers = tuple(dict.fromkeys(user for bucket in busy for user in _people(bucket, ignored)))
    verdict, reason = _reads(busy, readers, ignored) or _coverage(own, busy, observed, policy, now)
    return UsageSummary(
        verdict, reason, readers, observed, own[0].start, busy[-1].start if busy else None
    )


def end_of_day(moment: datetime) -> datetime:
    """The next midnight in UTC."""
    return moment.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0) + DAY


def without_deprecation_by(actor: str, usage: UsageAssessment) -> UsageAssessment:
    """Leave this actor's deprecation out of an assessment."""
    if usage.deprecated_by != actor:
        return usage
    reasons = tuple(each for each in usage.reasons if each != _already_deprecated(actor))
    return usage.replace(deprecated_by=None, reasons=reasons)


def _reads(
    busy: Sequence[Bucket], readers: Sequence[str], ignored: Collection[str]
) -> tuple[UsageVerdict, str] | None:
    for bucket in busy:
        if _people(bucket, ignored) or not any((bucket.users or {}).values()):
            names = [short_name(user) for user in readers[:_READERS_NAMED]]
            if len(readers) > _READERS_NAMED:
                names.append(f"{len(readers) - _READERS_NAMED} more")
            who = f"by {listed(names)}" if names else "by users whom DataHub does not name"
            return "in_use", f"It was read {who}, last on {day(bucket.start)}."
    for bucket in busy:
        ours = [queries for queries in (bucket.users or {}).values() if queries]
        if sum(ours) != queries_in(bucket) or len(ours) < (bucket.user_count or 0):
            return "unknown", (
                f"Service accounts explain only some of the queries of {day(bucket.start)}, "
                "and DataHub does not say who ran the others."
            )
    return None


def _coverage(
    buckets: Sequence[Bucket],
    busy: Sequence[Bucket],
    observed: ObservedPeriod,
    policy: FinOpsSettings,
    now: datetime,
) -> tuple[UsageVerdict, str]:
    days, last = count(observed.days, "day"), day(observed.until - DAY / 86_400)
    has_older = buckets[0].start < observed.since
    if now - observed.until > policy.stale_after:
        return "unknown", f"Its usage statistics end on {last}, and say nothing about today."
    if observed.until - observed.since < policy.window:
        cause = "have a gap before" if has_older else "begin on"
        return "unknown", (
            f"Its usage statistics {cause} {day(observed.since)}: only {days} observed, "
            f"of the {policy.window.days} needed."
        )
    who = "Only service accounts queried" if busy else "Nobody read"
    older = f" The patchy statistics back to {day(buckets[0].start)} agree." if has_older else ""
    return "candidate", f"{who} it in the {days} observed, {day(observed.since)} to {last}.{older}"


def _people(bucket: Bucket, ignored: Collection[str]) -> list[str]:
    users = (bucket.users or {}).items()
    return sorted(user for user, queries in users if queries and user.casefold() not in ignored)


def _newest_stretch(oldest_first: Sequence[Bucket], now: datetime) -> ObservedPeriod:
    since = until = oldest_first[0].start
    for bucket in oldest_first:
        if bucket.start > until:
            since = bucket.start
        until = max(until, bucket.end)
    # A weekly or monthly bucket has not seen the days that are still to come.
    return ObservedPeriod(since=since, until=min(until, end_of_day(now)))


def _already_deprecated(actor: str) -> str:
    return f"It is already deprecated, by {short_name(actor)}."


def _why_no_cost(table: Table, size: int | None, price: float | None) -> Iterator[str]:
    if size is None and table.traits.is_view:
        yield "It is a view, with no size of its own."
    elif size is None:
        yield "Its size is unknown: DataHub shows no profile of the whole table that gives one."
    elif price is None:
        yield f"Its cost is unknown: finops.prices has no price for {table.dataset.platform}."


def _rank(each: UsageAssessment) -> tuple[int, float, int, str]:
    cost = -1 if each.monthly_cost is None else each.monthly_cost
    return _ORDER.index(each.verdict), -cost, -(each.size_bytes or 0), each.dataset.urn
