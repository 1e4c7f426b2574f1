"""Calls a run's people and assets by the names that DataHub has for them."""

from collections.abc import Iterable

from tidegate.core.urns import short_name
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run


def person(run: Run, urn: str, plan: Plan | None = None) -> str:
    """Word a user or a group. The run knows the first few names, and its `plan` all."""
    known = plan or run.plan
    if known and urn in known.people:
        return known.people[urn]
    heard = (e.name for e in (*run.all_judged, *run.all_approvals) if e.message.principal == urn)
    return next(filter(None, heard), short_name(urn))


def people(run: Run, urns: Iterable[str], plan: Plan | None = None) -> list[str]:
    """Word users and groups, each once, in the order of their names."""
    return sorted({person(run, urn, plan) for urn in urns}, key=lambda e: (e.casefold(), e))


def asset_name(plan: Plan | None, urn: str) -> str:
    """Find a consumer's display name, since the URN of a dashboard often holds only an id."""
    consumers = plan.impact.consumers if plan else ()
    return next((each.name for each in consumers if each.urn == urn), short_name(urn))
