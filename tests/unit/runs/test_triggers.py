from datetime import UTC, datetime, timedelta

import pytest

from starter.triggers.change_feed import triggers_in
from tests.support.datahub import dataset_urn, field_urn, schema_metadata
from tests.support.events import URN, event, incident
from tidegate.catalog.model import Column, Dataset, SchemaVersion
from tidegate.config import Settings
from tidegate.core.changes import Drop, Rename, as_flags
from tidegate.core.errors import BadInput
from tidegate.drift.detection import find_drifts, is_reverted, locate
from tidegate.drift.timeline import Timeline, has_lasting_change
from tidegate.incident.rules import needs_approval
from tidegate.kinds import RunRequest
from tidegate.runs.keys import drift_key
from tidegate.runs.triggers import capped_until, merge_triggers, scope_of

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SETTINGS = Settings()
MINUTE = timedelta(minutes=1)
INCIDENT = "urn:li:incident:1"
TWO, ONE = schema_metadata(["id", "größe"]), schema_metadata(["id"])


def pending_triggers(text, now=NOW):
    return triggers_in(text, SETTINGS, now)


def versions(*schemas):
    """Each schema is `name` or `name:type`, separated by spaces."""

    def column(text):
        name, _, kind = text.partition(":")
        return Column(name=name, type=kind or "text")

    return [
        SchemaVersion(version=number, columns=tuple(map(column, schema.split())))
        for number, schema in enumerate(schemas, 1)
    ]


def run_for(drift):
    key = drift_key(Dataset(urn=URN, table="orders", platform=""), drift)
    return RunRequest(key=key, dataset_urn=URN, table="orders", changes=drift.changes).new_run(NOW)


def test_a_changed_schema_is_looked_at_once_it_has_been_quiet():
    [cue] = pending_triggers(event("schemaMetadata", ONE, TWO, version=7))
    assert (cue.kind, cue.dataset, cue.first_version, cue.due_at) == ("drift", URN, 7, NOW + MINUTE)


@pytest.mark.parametrize(
    "text",
    [
        event("schemaMetadata", TWO),
        event("schemaMetadata", ONE, TWO, changeType="RESTATE"),
        event("schemaMetadata", None, TWO, changeType="DELETE"),
        event("schemaMetadata", {"fields": [{**ONE["fields"][0], "description": "Key"}]}, ONE),
        event("globalTags", {"tags": []}),
        event("incidentInfo", incident(priority=1), urn=INCIDENT),
        event("incidentInfo", incident(state="RESOLVED"), incident(), urn=INCIDENT),
        event("incidentInfo", incident() | {"title": "Edited"}, incident(), urn=INCIDENT),
        event("incidentInfo", incident("urn:li:chart:(looker,1)"), urn=INCIDENT),
        event("incidentInfo", incident(), urn="urn:li:incident:tidegate-drift-x"),
        event("incidentInfo", incident(), urn=INCIDENT, actor="tidegate"),
    ],
    ids=range(11),
)
def test_events_that_call_for_nothing(text):
    assert pending_triggers(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "{}",
        "[" * 100_000,
        event("schemaMetadata", {"fields": 3}, TWO),
        event("schemaMetadata", ONE, TWO, version="x"),
        event("incidentInfo", incident(3), urn=INCIDENT),
    ],
    ids=range(7),
)
def test_a_malformed_event_is_bad_input(text):
    with pytest.raises(BadInput, match="cannot be read"):
        pending_triggers(text)


def test_trust_goes_by_the_events_stamp_and_not_by_the_aspect():
    [cue] = pending_triggers(
        event("incidentInfo", incident(by="monitor"), urn=INCIDENT, actor="ana")
    )
    assert needs_approval(cue.actor, ["monitor"])
    assert needs_approval(None, ["monitor"])
    assert not needs_approval(cue.actor, ["ana"])


def test_whoever_escalates_or_widens_an_incident_answers_for_that():
    other = dataset_urn("shop.raw.größen")
    widened = incident(URN, field_urn(other, "id"))
    [cue] = pending_triggers(event("incidentInfo", widened, incident(), urn=INCIDENT, actor="bo"))
    assert (cue.dataset, cue.actor) == (other, "urn:li:corpuser:bo")
    assert pending_triggers(event("incidentInfo", incident(), incident(priority=2), urn=INCIDENT))
    swept = cue.replace(actor=None)
    assert (
        merge_triggers(cue, swept, SETTINGS.watch)
        == merge_triggers(swept, cue, SETTINGS.watch)
        == cue
    )


def test_each_version_restarts_the_wait_but_not_for_ever():
    [first] = pending_triggers(event("schemaMetadata", ONE, TWO))
    for minutes, due in ((5, 6), (90, 60)):
        [later] = pending_triggers(
            event("schemaMetadata", TWO, ONE, version=3), NOW + minutes * MINUTE
        )
        both = merge_triggers(first, later, SETTINGS.watch)
        assert (both.first_version, both.last_version, both.due_at) == (2, 3, NOW + due * MINUTE)


def test_the_cap_lifts_as_starts_leave_its_window():
    starts = [NOW + timedelta(seconds=second) for second in range(21)]
    assert capped_until(starts[:19], SETTINGS.watch) is None
    assert capped_until(starts, SETTINGS.watch) == starts[1] + 10 * MINUTE


def test_the_scope_defaults_to_what_may_be_written():
    live = {"mode": "live", "datahub": {"write_allowlist": ["a*"]}}
    assert scope_of(SETTINGS) == ("*",)
    assert scope_of(Settings(**live)) == ("a*",)
    assert scope_of(Settings(**live, watch={"scope": ["b*"]})) == ("b*",)


@pytest.mark.parametrize(
    ("schemas", "first", "expected"),
    [
        (("id a", "id"), 2, "--drop a"),
        (("id a", "id a b"), 2, ""),
        (("id a", "id", "id a"), 2, ""),
        (("id a", "", "id a"), 2, ""),
        (("id", "id a", "id"), 2, ""),
        (("id a", "id", "id a", "id"), 2, "--drop a"),
        (("id a b", "id b", "id"), 2, "--drop a --drop b"),
        (("id a b", "id b", "id"), 3, "--drop b"),
        (("id a b", "id", "id b"), 2, "--drop a"),
        (("id a", "id"), 3, ""),
        (("id total", "id total_eur", "id total"), 2, ""),
        (("id total", "id my_total", "id all_my_total"), 2, "--rename total:all_my_total"),
        (("id a:int", "id a:date"), 2, "--retype a:date"),
    ],
)
def test_only_what_a_burst_leaves_broken_counts(schemas, first, expected):
    timeline = Timeline(versions(*schemas))
    assert as_flags(timeline.since(timeline.step_before(first)).changes) == expected
    assert has_lasting_change(versions(*schemas), first) is bool(expected)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ((), False),
        (("id a b:int",), True),
        (("id A b:int c",), True),
        (("id a",), False),
        (("id a b:date",), False),
        (("id a b:int", "id"), False),
        (("",), False),
    ],
)
def test_a_cause_is_reverted_when_every_column_is_back_as_it_was(later, expected):
    history = versions("id a b:int", "id", *later)
    assert is_reverted(run_for(find_drifts(history)[0]), history) is expected


@pytest.mark.parametrize("change", [Drop(column="a"), Rename(column="a", new_name="b")])
def test_a_run_that_is_ahead_of_the_ingestion_is_not_reverted(change):
    run = run_for(locate(versions("id a"), [change]))
    assert not is_reverted(run, versions("id a"))
    assert not is_reverted(run, versions("id a", "id a c"))
