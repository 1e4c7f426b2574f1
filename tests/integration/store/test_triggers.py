from datetime import UTC, datetime, timedelta

import pytest

from starter.triggers.change_feed import keep_events
from tests.support.datahub import schema_metadata
from tests.support.events import URN, event
from tidegate.config import Settings
from tidegate.store import Store

NOW = datetime.now(UTC).replace(microsecond=0)
DAY = timedelta(days=1)


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    file = f"sqlite:///{tmp_path / 'store.db'}"
    store = Store(file if request.param == "sqlite" else request.getfixturevalue("postgres_url"))
    yield store
    store.database.close()


def dropped(version):
    schemas = schema_metadata(["id"]), schema_metadata(["id", "a"])
    return event("schemaMetadata", *schemas, version=version)


def test_nothing_is_lost_to_a_malformed_event_or_to_a_look_that_was_under_way(store):
    keep_events(store, Settings(), ["{", dropped(2), dropped(2)])
    assert store.pending_triggers.due("drift", NOW, 10) == []
    [being_looked_into] = store.pending_triggers.due("drift", NOW + DAY, 10)

    keep_events(store, Settings(), [dropped(3)])
    store.pending_triggers.remove(being_looked_into)

    [pending] = store.pending_triggers.due("drift", NOW + DAY, 10)
    assert (pending.first_version, pending.last_version) == (2, 3)
    store.pending_triggers.postpone(pending, NOW + 2 * DAY)
    assert store.pending_triggers.waiting("drift") == (1, NOW + 2 * DAY)
    store.pending_triggers.remove(pending)
    assert store.pending_triggers.waiting("drift") == (0, None)


def test_offsets_marks_and_starts_keep_their_latest_value(store):
    for number in (1, 2):
        store.pending_triggers.save_offset("feed", str(number))
        store.pending_triggers.mark({URN: number}, NOW)
        store.pending_triggers.count_start("drift", "run", NOW)

    assert (store.pending_triggers.offset("feed"), store.pending_triggers.offset("other")) == (
        "2",
        None,
    )
    assert (
        store.pending_triggers.marks([URN], NOW),
        store.pending_triggers.marks([URN], NOW + DAY),
    ) == ({URN: 2}, {})
    assert (
        store.pending_triggers.starts("drift", NOW - DAY),
        store.pending_triggers.starts("drift", NOW),
    ) == ([NOW], [])
    assert store.pending_triggers.starts("incident", NOW - DAY) == []
