"""One run that no key decrypts does not stop the sweep and the webhooks for all the others."""

from types import SimpleNamespace

import pytest

from starter.client import runs
from tidegate.config import Settings
from worker.encryption import Undecryptable


def client_of(monkeypatch, *ids):
    async def list_workflows(query, page_size):
        for each in ids:
            yield SimpleNamespace(id=each, task_queue="", shadow=False, started_at=0)

    async def read_fully(temporal, execution, ask):
        if execution.id == "lost":
            raise Undecryptable("The run lost cannot be read.")
        return execution

    monkeypatch.setattr(runs, "read_fully", read_fully)
    return runs.RunClient(Settings(), SimpleNamespace(list_workflows=list_workflows), None)


async def test_the_other_open_runs_are_still_found(monkeypatch):
    assert [run.id for run in await client_of(monkeypatch, "lost", "well").open_runs()] == ["well"]


async def test_a_process_that_can_read_none_says_so(monkeypatch):
    with pytest.raises(Undecryptable):
        await client_of(monkeypatch, "lost").open_runs()
