import json
from datetime import UTC, datetime

import pytest

from tests.support.datahub import dataset_urn
from tidegate.catalog import snapshot
from tidegate.catalog.lineage import Impact
from tidegate.catalog.model import Column, Dataset
from tidegate.catalog.snapshot import (
    CatalogSnapshot,
    dump_snapshot,
    load_snapshot,
    require_recorded,
)
from tidegate.catalog.usage import Usage
from tidegate.core.changes import Drop, Rename
from tidegate.core.errors import BadInput
from tidegate.core.urns import page_url

URN, MODEL = dataset_urn("db.s.orders"), dataset_urn("db.s.orders", "dbt")
NOW = datetime(2026, 3, 10, tzinfo=UTC)
SNAPSHOT = CatalogSnapshot(
    taken_at=NOW,
    dataset=Dataset(urn=URN, siblings=(MODEL,), table="db.s.orders", platform="postgres"),
    schema_version=3,
    columns=(Column(name="zip", type="text", description="Größe €"), Column(name="id", type="int")),
    impact=Impact(dataset=URN, columns=("zip",)),
    schemas={"db.s.orders": {"zip": "text", "id": "int"}},
    usage=Usage(urn=URN, since=NOW, until=NOW, days=30.0, queries=5),
)
CONTENT = dump_snapshot(SNAPSHOT, [Drop(column="zip")])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_snapshot_survives_a_formatter_and_an_editor(encoding):
    text = json.dumps(json.loads(CONTENT), indent=4, sort_keys=True, ensure_ascii=False)
    text = text.replace('"days": 30', '"days": 30.0').replace("\n", "\r\n")
    loaded = load_snapshot(text.encode(encoding))
    assert loaded == SNAPSHOT
    assert list(loaded.schemas["db.s.orders"]) == ["zip", "id"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CONTENT.replace(b'"queries": 5', b'"queries": 0'), "altered"),
        (CONTENT.replace(b'"checksum"', b'"other"'), "altered"),
        (CONTENT.replace(b'"format_version": 1', b'"format_version": 2'), "Upgrade"),
        (CONTENT[:-40], "cut short"),
        (b"", "cut short"),
        (b"[" * 100_000, "not JSON"),
        (b"[]", "no snapshot"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_files_are_refused(content, words):
    with pytest.raises(BadInput, match=words):
        load_snapshot(content)


def test_what_is_too_large_is_neither_read_nor_written(monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_BYTES", 100)
    with pytest.raises(BadInput, match="larger than"):
        load_snapshot(CONTENT)
    with pytest.raises(BadInput, match="larger than"):
        dump_snapshot(SNAPSHOT, [])


def test_a_replay_is_of_the_recorded_table_and_columns():
    for name in (URN, MODEL, "S.Orders", page_url("https://hub.example.com", MODEL)):
        require_recorded(SNAPSHOT, name, [Rename(column="ZIP", new_name="code")])
    for name in ("other.orders", dataset_urn("db.s.orders", env="DEV"), ""):
        with pytest.raises(BadInput, match="The snapshot is of"):
            require_recorded(SNAPSHOT, name, [Drop(column="zip")])
    with pytest.raises(BadInput, match="recorded for zip, not for id and zip"):
        require_recorded(SNAPSHOT, URN, [Drop(column="zip"), Drop(column="id")])
