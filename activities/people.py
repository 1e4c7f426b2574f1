"""Reads the display names of the people whom a run concerns."""

from collections.abc import Iterable

import structlog

from activities.resources import Resources
from tidegate.clients.datahub.users import read_people
from tidegate.core.errors import TidegateError
from tidegate.runs.plan import Plan
from tidegate.runs.planning import people_in
from tidegate.runs.state import Run


async def names_of(resources: Resources, run: Run, urns: Iterable[str]) -> dict[str, str]:
    """Read today's names. They are only for showing, so without DataHub the last ones will do."""
    try:
        return await read_people(resources.datahub, urns)
    except TidegateError as error:
        structlog.get_logger().warning("names_unread", run_id=run.id, reason=str(error))
        return run.plan.people if run.plan else {}


async def with_people(resources: Resources, run: Run, plan: Plan) -> Plan:
    """Give a plan the names of its owners, its requester and its approvers."""
    return plan.replace(people=await names_of(resources, run, people_in(run, plan)))
