"""Whatever a release left in Temporal and in its store opens whole in today's code."""

import json
import lzma
import sqlite3
import zlib
from contextlib import closing
from typing import Any, get_type_hints

import pytest
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import (
    Interceptor,
    Replayer,
    UnsandboxedWorkflowRunner,
    WorkflowInboundInterceptor,
    WorkflowOutboundInterceptor,
)
from temporalio.workflow import NondeterminismError

from activities.runtime import name_of
from tests.replay.releases import releases
from tidegate.kinds import AnyRun, read_run
from tidegate.reports.status import status_of
from tidegate.runs.audit import first_fault
from tidegate.runs.state import MEMO_KEY
from tidegate.store import Store
from worker import wiring

OWN_FIELDS = {"migration", "retirement", "response"}

each_release = pytest.mark.parametrize("release", releases(), ids=lambda each: each.version)


def lost(stored, read, place=""):
    """Where `read` lacks something of `stored`. New fields are no loss."""
    if isinstance(stored, dict) and isinstance(read, dict):
        pairs = [(key, value, read.get(key, "(missing)")) for key, value in stored.items()]
    elif isinstance(stored, list) and isinstance(read, list) and len(stored) == len(read):
        pairs = zip(range(len(read)), stored, read, strict=True)
    else:
        return [] if stored == read else [place]
    return [each for key, old, new in pairs for each in lost(old, new, f"{place}/{key}")]


def differences(sent, recorded):
    """Where what today's code sends is not what was recorded, apart from new fields' defaults."""
    return [
        *lost(TypeAdapter(Any).dump_python(sent, mode="json", exclude_defaults=True), recorded),
        *lost(known_in(recorded, to_jsonable_python(sent)), recorded),
    ]


def known_in(recorded, sent):
    """`sent` without the fields that `recorded` does not have."""
    if isinstance(recorded, dict) and isinstance(sent, dict):
        return {key: known_in(recorded[key], sent[key]) for key in sent.keys() & recorded.keys()}
    if isinstance(recorded, list) and isinstance(sent, list) and len(recorded) == len(sent):
        return [known_in(*pair) for pair in zip(recorded, sent, strict=True)]
    return sent


def reopened(kind, data):
    adapter = TypeAdapter(kind)
    value = adapter.validate_json(data)
    stored = json.loads(data)
    if kind is AnyRun:  # 0.1.0 stored a null in the field of each other kind
        others = OWN_FIELDS - type(value).model_fields.keys()
        assert {stored.pop(field, None) for field in others} == {None}
    assert lost(stored, json.loads(adapter.dump_json(value))) == [], kind
    return value


def replayer(runner, *interceptors):
    return Replayer(
        workflows=wiring.WORKFLOWS,
        workflow_runner=runner,
        data_converter=pydantic_data_converter,
        interceptors=interceptors,
    )


@each_release
async def test_every_history_replays(release):
    names = list(release.manifest["histories"])

    async def histories():
        for name in names:
            yield release.history(name)

    runner = wiring.workflow_runner()
    async with replayer(runner).workflow_replay_iterator(histories()) as results:
        failures = [each.replay_failure async for each in results]

    assert dict(zip(names, failures, strict=True)) == dict.fromkeys(names)


async def test_a_step_taken_out_of_a_workflow_fails_the_replay(monkeypatch):
    async def no_ticket(_context):
        pass

    monkeypatch.setattr("workflows.steps.ticket.open_ticket", no_ticket)
    history = releases()[-1].history("drift-in-doubt")
    with pytest.raises(NondeterminismError):
        await replayer(UnsandboxedWorkflowRunner()).replay_workflow(history)


@each_release
def test_a_parked_run_still_shows_what_it_waits_for(release):
    for name, recorded in release.manifest["histories"].items():
        if recorded["status"] is None:
            continue
        memos = [
            memo.fields[MEMO_KEY].data
            for event in release.history(name).events
            for memo in (
                event.workflow_execution_started_event_attributes.memo,
                event.workflow_properties_modified_event_attributes.upserted_memo,
            )
            if MEMO_KEY in memo.fields
        ]
        status = to_jsonable_python(status_of(reopened(AnyRun, memos[-1])))
        assert lost(recorded["status"], status) == [], name


def scheduled_in(history):
    """The name and the input of each activity that takes one, in order."""
    return [
        (scheduled.activity_type.name, payload.data)
        for event in history.events
        for scheduled in [event.activity_task_scheduled_event_attributes]
        for payload in scheduled.input.payloads
    ]


@each_release
def test_an_activity_that_the_release_queued_can_still_be_run(release):
    inputs = {
        name_of(method): next(iter(get_type_hints(method).values()))
        for value in vars(wiring).values()
        if isinstance(value, type) and value.__name__.endswith("Activities")
        for name, method in vars(value).items()
        if not name.startswith("_")
    }
    names = release.manifest["histories"]
    queued = {each for name in names for each in scheduled_in(release.history(name))}
    assert len({name for name, _ in queued}) > 40
    for name, data in queued:
        taken = TypeAdapter(inputs[name]).validate_json(data)
        assert differences(taken, json.loads(data)) == [], name


class InputRecorder(Interceptor):
    """Notes what the workflows pass to activities, which a replay does not compare."""

    def __init__(self):
        self.sent = []

    def workflow_interceptor_class(self, _input):
        sent = self.sent

        class Outbound(WorkflowOutboundInterceptor):
            def start_activity(self, call):
                sent.extend((call.activity, each) for each in call.args)
                return super().start_activity(call)

        class Inbound(WorkflowInboundInterceptor):
            def init(self, outbound):
                super().init(Outbound(outbound))

        return Inbound


@each_release
async def test_a_replayed_run_has_the_state_and_the_audit_chain_that_it_had(release):
    for name in release.manifest["histories"]:
        history, recorder = release.history(name), InputRecorder()
        await replayer(UnsandboxedWorkflowRunner(), recorder).replay_workflow(history)
        recorded = scheduled_in(history)
        pairs = zip(recorded, recorder.sent[: len(recorded)], strict=True)
        for (activity, data), (called, sent) in pairs:
            assert (called, differences(sent, json.loads(data))) == (activity, []), name


@each_release
def test_the_store_opens_whole(release, tmp_path):
    path = tmp_path / "store.db"
    path.write_bytes(lzma.decompress(release.store.read_bytes()))
    before = rows_in(path)

    store = Store(f"sqlite:///{path}")
    with closing(store.database):
        for row in before["runs"]:
            assert store.journal.run(row["run_id"], read_run) == reopened(AnyRun, row["run"])
            assert first_fault(store.journal.export(row["run_id"]), {}) is None
        for row in before["blobs"]:
            kind = release.blob_class(row["address"])
            value = reopened(kind, zlib.decompress(row["deflated"]))
            assert store.blobs.get(row["address"], kind) == value
        for row in before["effects"]:
            assert store.ledger.get(row["key"]).version == row["version"]
        for secret, principal in release.manifest["tokens"].items():
            assert store.tokens.by_secret(secret).principal == principal
        assert len(store.lessons.entries()) == len(before["lessons"])

    assert all(before[table] for table in ("runs", "blobs", "effects", "lessons", "tokens"))
    assert lost(before, rows_in(path)) == []


def rows_in(path):
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        tables = database.execute("select name from sqlite_master where type = 'table'").fetchall()
        return {
            name: [dict(row) for row in database.execute(f"select * from {name} order by 1")]
            for [name] in tables
            if name != "alembic_version"
        }
