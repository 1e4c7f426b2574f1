"""Has a burst's plan made, checked and answered table by table."""

from collections.abc import Awaitable, Callable

from activities.bursts import for_each
from activities.people import with_people
from activities.resources import Resources
from tidegate.core.value import Value
from tidegate.drift.burst import BurstRun
from tidegate.drift.burst_plan import joint_plan
from tidegate.runs.plan import Plan, PlanSummary
from tidegate.runs.planning import summarize_plan
from tidegate.runs.state import Run


class Baselines(Value):
    """The address of each table's catalog fingerprint, by its run's id."""

    facts: dict[str, str]


async def compose_joint_plan(
    resources: Resources, burst: BurstRun, compose: Callable[[Run], Awaitable[PlanSummary]]
) -> PlanSummary:
    """Have each open table's plan composed, and store the plan that joins them."""
    own = await for_each(burst.open_tables, compose)
    plans = await for_each(burst.open_tables, lambda e: resources.get(own[e.id].address, Plan))
    plan = await with_people(resources, burst, joint_plan(burst, plans))
    summary = summarize_plan(burst.dataset, burst.proposals, plan, await resources.put(plan))
    brief = {i: each.replace(first_findings=each.first_findings[:1]) for i, each in own.items()}
    return summary.replace(tables={**(burst.plan.tables if burst.plan else {}), **brief})


async def with_baselines(resources: Resources, burst: BurstRun) -> list[Run]:
    """The tables that an approval rests on, each with its own part of the burst's baseline."""
    footing, tables = burst.footing, [each for each in burst.open_tables if each.published]
    if footing is None:
        return [*tables]
    facts = (await resources.get(footing.facts, Baselines)).facts
    return [
        each.replace(footing=footing.replace(facts=facts[each.id])) if each.id in facts else each
        for each in tables
    ]
