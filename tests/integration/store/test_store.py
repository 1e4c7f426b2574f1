from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import text

from tidegate.catalog.observed import Span
from tidegate.catalog.usage import DAY
from tidegate.catalog.usage_history import UsageHistory
from tidegate.core.errors import SetupError, Unavailable
from tidegate.kinds import RunRequest
from tidegate.runs.audit import first_fault, next_entry
from tidegate.runs.forge import Ticket
from tidegate.runs.keys import RunKey
from tidegate.store import Store
from tidegate.store.coordination import Intent
from tidegate.store.tables import metadata

NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/new folder/store.db"


@pytest.fixture
def store(url):
    store = Store(url)
    yield store
    store.database.close()


def execute(store, statement):
    with store.database.transaction() as connection:
        connection.execute(text(statement))


def checkpoints(count):
    key = RunKey(kind="drift", name="t", fingerprint="0", version=2)
    run = RunRequest(key=key, dataset_urn="urn", table="t").new_run(NOW)
    for number in range(count):
        entry = next_entry(run.chain, run.id, NOW, "step", {"number": number})
        run = run.replace(chain=entry.head)
        yield run, [entry]


def test_migrations_give_the_declared_tables(store):
    with store.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_store_of_version_2_gains_usage_histories_and_keeps_its_rows(store):
    engine, config = store.database._create_engine(), Config()
    config.set_main_option("script_location", "tidegate.store:migrations")
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "2")
        connection.execute(text("INSERT INTO holds VALUES ('dataset', 'run')"))
    engine.dispose()
    history = UsageHistory(inferred=(Span(NOW - DAY, NOW),), last_reads={"zoë": NOW})

    store.usage.save({"gone": history, "kept": UsageHistory()}, NOW - DAY)
    store.usage.save({"kept": history}, NOW)
    store.usage.prune(NOW)

    assert store.usage.load(["gone", "kept", "other"]) == {"kept": history}
    assert list(store.holds.holders("dataset")) == ["run"]


def test_several_may_open_an_empty_store_at_once(url):
    stores = [Store(url) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: each.holds.take("dataset", str(id(each))), stores))
    assert len(stores[0].holds.holders("dataset")) == 4


def test_a_store_from_a_newer_release_is_refused(store, url):
    execute(store, "UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(SetupError, match="newer tidegate"):
        Store(url).database.check()


def test_a_blob_comes_back_and_an_altered_one_does_not(store):
    ticket = Ticket(id="1", key="Ü-1", url="")
    address = store.blobs.put(ticket)
    assert (store.blobs.put(ticket), store.blobs.get(address, Ticket)) == (address, ticket)

    execute(store, "UPDATE blobs SET deflated = substr(deflated, 2)")
    with pytest.raises(SetupError, match="altered"):
        store.blobs.get(address, Ticket)


def test_a_late_or_repeated_save_does_not_turn_the_journal_back(store):
    saves = list(checkpoints(3))
    for run, entries in [*saves, saves[0]]:
        store.journal.save(run, entries)

    export = store.journal.export(run.id)
    assert [entry.sequence for entry in export.entries] == [1, 2, 3]
    assert first_fault(export, {}) is None


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE audit_entries SET entry = replace(entry, 'number', 'other')",
        """DELETE FROM audit_entries WHERE entry LIKE '%"sequence"_2%'""",
        """DELETE FROM audit_entries WHERE entry LIKE '%"sequence"_3%'""",
    ],
)
def test_tampering_with_the_store_shows_in_the_chain(store, tampering):
    for run, entries in checkpoints(3):
        store.journal.save(run, entries)
    execute(store, tampering)
    assert first_fault(store.journal.export(run.id), {})


def test_only_one_of_two_attempts_may_change_an_intent(store):
    ledger = store.ledger
    assert ledger.intend("key", 4, replacing=None)
    assert not ledger.intend("key", 5, replacing=None)
    assert ledger.intend("key", 5, replacing=Intent(4))
    assert not ledger.intend("key", 6, replacing=Intent(4))
    ledger.finish("key")
    assert not ledger.intend("key", 6, replacing=Intent(5))
    assert ledger.get("key").done


def test_an_unusable_store_is_explained(tmp_path):
    (tmp_path / "store.db").write_text("not a database, but long enough to be read as one")
    with pytest.raises(Unavailable, match=r"store\.url"):
        Store(f"sqlite:///{tmp_path}/store.db").database.check()
    with pytest.raises(SetupError, match="PostgreSQL"):
        Store("mysql://db/tidegate")
