"""Decides from usage statistics, lineage and code whether each table is used, and ranks them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from tidegate.catalog.usage_history import earliest
from tidegate.config.policies import FinOpsSettings
from tidegate.core.urns import entity_type, short_name
from tidegate.core.wording import count, day, listed
from tidegate.finops import costs
from tidegate.finops.mentions import Mention, references
from tidegate.finops.model import DeadChain, Dependent, UsageAssessment, UsageVerdict
from tidegate.finops.reads import UsageSummary, end_of_day
from tidegate.finops.rebuilding import rebuild_warning
from tidegate.finops.table_graph import MOST_NAMED, Table, TableGraph, Traits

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


@dataclass(frozen=True)
class UsageFacts:
    """All that was read about the tables, from DataHub and the repositories."""

    graph: TableGraph
    activity: Mapping[str, UsageSummary]
    """For every live table."""
    sizes: Mapping[str, int]
    builds: Mapping[str, costs.Builds]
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
    enough_on: datetime | None = None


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
        every = {urn: self.assess(urn) for urn in self._own}
        unused = {urn for urn, each in every.items() if each.verdict == "candidate"}
        for members in self._graph.connected(unused):
            if len(members) > 1:
                total = costs.total_of(every[urn].monthly_cost for urn in members)
                chain = DeadChain(head=members[0], tables=len(members), monthly_cost=total)
                every |= {urn: every[urn].replace(chain=chain) for urn in members}
        judged = sorted((every[urn] for urn in urns), key=_rank)
        offered = {each.dataset.urn: each for each in judged if each.verdict == "candidate"}
        chains = (offered[urn] for urn in self._graph.leaves_first(offered) if urn in offered)
        return (*chains, *judged[len(offered) :])

    def assess(self, urn: str) -> UsageAssessment:
        table = self._graph.tables[urn]
        case = self._whole_case(urn) if table.live else _Reasons(doubts=["It is soft-deleted."])
        verdict: UsageVerdict = "in_use" if case.uses else "unknown" if case.doubts else "candidate"
        reasons = [*case.uses, *case.doubts]
        reads = self._reads(table) if table.live else None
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
        size, builds = self._found.sizes.get(urn), self._found.builds.get(urn)
        cost = costs.cost_of(table, size, builds, self._policy)
        if verdict == "candidate" and not table.traits.is_ephemeral:
            reasons += costs.explain(table, size, builds, cost)
        return UsageAssessment(
            dataset=table.dataset,
            verdict=verdict,
            reasons=tuple(reasons),
            consumers=tuple(case.consumers),
            observed=reads.observed if reads else None,
            after=after,
            size_bytes=size,
            monthly_cost=cost.total,
            storage_cost=cost.storage,
            compute_cost=cost.compute,
            build_hours=builds.monthly_hours if builds else None,
            enough_on=case.enough_on.date() if case.enough_on and not case.uses else None,
            is_view=table.traits.is_view,
            is_sharded=table.traits.is_sharded,
            producer=table.producer,
            deprecated_by=table.traits.deprecated_by,
            rebuild_warning=warning,
        )

    def _reads(self, table: Table) -> UsageSummary:
        """Nobody can query an ephemeral model, so the models that it feeds decide."""
        urn = table.dataset.urn
        if table.traits.is_ephemeral and self._graph.children.get(urn):
            return UsageSummary("candidate", "It is an ephemeral model, with no table to query.")
        return self._found.activity[urn]

    def _own_case(self, table: Table) -> _Reasons:
        found, urn, case = self._found, table.dataset.urn, _Reasons()
        reads = self._reads(table)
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
            born = self._born(table, reads)
            case.doubts[:0] = self._youth(table, reads, born)
            if case.doubts and (reads.enough_on or reads.verdict == "candidate"):
                of_age = born and born + self._policy.minimum_age
                case.enough_on = max(filter(None, (reads.enough_on, of_age)), default=None)
        return case

    def _born(self, table: Table, reads: UsageSummary) -> datetime | None:
        created, builds = table.traits.created, self._found.builds.get(table.dataset.urn)
        # dbt creates its tables anew with each run, so there the date may be the last build's.
        if created and not table.producer:
            return created
        first_built = builds.first if builds else None
        return earliest(created or reads.first_counted, reads.first_active, first_built)

    def _youth(self, table: Table, reads: UsageSummary, born: datetime | None) -> Iterator[str]:
        age = self._policy.minimum_age
        if born is None or born <= end_of_day(self._now) - age:
            return
        needed = f"tables are left alone for {count(age.days, 'day')}"
        if table.traits.created and not table.producer:
            yield f"It is new: it was created on {day(born)}, and {needed}."
        elif reads.verdict == "candidate":
            yield f"It may be new: nothing shows it before {day(born)}, and {needed}."

    def _whole_case(self, urn: str) -> _Reasons:
        own = self._own[urn]
        case = _Reasons([*own.uses], [*own.doubts], [*own.consumers], own.enough_on)
        if own.enough_on and not self._used.get(urn):
            case.doubts[0] += f" There will be enough to judge it on {day(own.enough_on)}."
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


def without_deprecation_by(actor: str, usage: UsageAssessment) -> UsageAssessment:
    """Leave this actor's deprecation out of an assessment."""
    if usage.deprecated_by != actor:
        return usage
    reasons = tuple(each for each in usage.reasons if each != _already_deprecated(actor))
    return usage.replace(deprecated_by=None, reasons=reasons)


def _already_deprecated(actor: str) -> str:
    return f"It is already deprecated, by {short_name(actor)}."


def _rank(each: UsageAssessment) -> tuple[int, float, int, str]:
    cost = -1 if each.monthly_cost is None else each.monthly_cost
    return _ORDER.index(each.verdict), -cost, -(each.size_bytes or 0), each.dataset.urn
