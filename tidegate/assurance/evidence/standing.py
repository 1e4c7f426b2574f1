"""Where each obligation stands. Results for another revision or schema stay, but are void."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tidegate.model.evidence import Demand, Ledger, Obligation, Readiness, Result, Standing


def standings(ledger: Ledger, demand: Demand) -> tuple[Standing, ...]:
    results: dict[str, list[Result]] = defaultdict(list)
    for result in ledger.results:
        results[result.obligation].append(result)
    return tuple(_standing(each, results[each.id], demand) for each in demand.obligations)


def readiness(standings: Sequence[Standing]) -> Readiness:
    statuses = Counter(each.status for each in standings)
    return Readiness(met=statuses["met"], total=len(standings), failed=statuses["failed"])


def is_current(result: Result, demand: Demand) -> bool:
    revision = demand.revisions.get(result.obligation)
    return (result.revision, result.schema_hash) == (revision, demand.schema_hash)


def _standing(obligation: Obligation, results: Sequence[Result], demand: Demand) -> Standing:
    """Met when the latest result of every test is a pass: one test cannot excuse another."""
    latest = list({each.test: each for each in results if is_current(each, demand)}.values())
    if failure := next((each for each in latest if not each.passed), None):
        return Standing(obligation=obligation, status="failed", result=failure)
    if latest:
        return Standing(obligation=obligation, status="met", result=latest[-1])
    if passed := next((each for each in reversed(results) if each.passed), None):
        return Standing(obligation=obligation, status="voided", result=passed)
    return Standing(obligation=obligation, status="missing")
