"""Which runs wait for a user, when that cannot always be looked up."""

import asyncio
from types import SimpleNamespace

import pytest

from starter.service.runs import _awaiting
from tidegate.core.errors import DataLost, Unavailable
from tidegate.runs.state import State


@pytest.mark.parametrize(
    ("fault", "known"),
    [
        (Unavailable("DataHub is down."), {"approved": False}),
        (DataLost("The plan is lost."), {"approved": False, "second": True}),
    ],
)
def test_only_what_cannot_be_looked_up_is_unknown(fault, known):
    async def is_awaited_by(run):
        if run.id == "first":
            raise fault
        return True

    runs = [
        SimpleNamespace(id=name, state=State.WAITING, awaits_approval=name != "approved")
        for name in ("first", "approved", "second")
    ]
    assert asyncio.run(_awaiting(SimpleNamespace(is_awaited_by=is_awaited_by), runs)) == known
