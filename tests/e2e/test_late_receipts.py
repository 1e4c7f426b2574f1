"""Receipts that arrive while an incident run continues as new are not lost."""

import asyncio

from temporalio import workflow

from starter.client.runs import open_run_client
from tests.e2e.test_incident import shop, statuses  # noqa: F401
from tidegate.config import load_settings
from tidegate.incident.model import Delivery
from tidegate.incident.receipts import proof_of
from tidegate.kinds import RunRequest
from tidegate.store.journal import Journal


async def report(run_id, positions):
    async with open_run_client(load_settings()) as client:
        run = await client.get(run_id)
        for n in positions:
            key = run.response.steps[n].key
            said = Delivery(id=str(n), key=key, status="succeeded", receipt_id=f"late-{n}")
            await client.signal(run_id, "receipt", said.replace(proof=proof_of(run, said, "t")))


def test_unread_receipts_are_carried_into_the_next_history(world, shop, monkeypatch):  # noqa: F811
    monkeypatch.setenv("ERP_RECEIPTS", "t")
    world.config["incidents"] = {"receipt_wait": "1h"}
    world.config["timing"] |= {"poll": "1h", "poll_max": "1h"}
    jobs = [shop.job(name, receipt_token_env="ERP_RECEIPTS") for name in "abc"]
    shop.orders.defer = True
    world.start_worker()
    shop.incident()
    save, meanwhile = Journal.save, [1, 2]

    def save_while_more_arrive(*arguments):
        asyncio.run(report(world.run_id, meanwhile))
        meanwhile.clear()
        return save(*arguments)

    async def input_of_last_execution(client):
        history = await client.get_workflow_handle(world.run_id).fetch_history()
        started = history.events[0].workflow_execution_started_event_attributes
        return (await client.data_converter.decode(started.input.payloads, [RunRequest]))[0]

    monkeypatch.setattr(Journal, "save", save_while_more_arrive)
    monkeypatch.setattr(
        workflow.Info, "is_continue_as_new_suggested", lambda info: not info.continued_run_id
    )
    asyncio.run(report(world.run_id, [0]))

    assert statuses(world.ended()) == dict.fromkeys(jobs, "succeeded")
    carried = world.temporal(input_of_last_execution).carried
    assert [each.id for each in carried.response.unread] == ["1", "2"]
    assert world.events().count("receipt") == 6  # each accepted, then each final, once
