import hashlib
from datetime import UTC, datetime

import pytest

from tests.support.datahub import dataset_urn
from tidegate.catalog.model import Dataset
from tidegate.config import Settings
from tidegate.core.changes import Drop
from tidegate.core.errors import BadInput
from tidegate.kinds import RunRequest
from tidegate.runs.keys import run_key
from tidegate.runs.messages import JudgedMessage, Message
from tidegate.runs.outline import RunOutline, memo_of
from tidegate.runs.sizes import FOR_SHOWING, LARGEST_MEMO, fits, require_sendable
from tidegate.runs.state import MEMO_KEY, Ending, State
from tidegate.store import Store
from worker.encryption import data_converter

NOW = datetime(2026, 3, 1, tzinfo=UTC)
TABLE = Dataset(urn=dataset_urn("orders"), table="orders", platform="postgres")


def noise(seed, length):
    """Characters of four bytes each, which hardly compress."""
    data = hashlib.shake_128(str(seed).encode()).digest(2 * length)
    return "".join(
        chr(0x20000 + 128 * a + b % 128) for a, b in zip(data[::2], data[1::2], strict=True)
    )


def request(columns):
    changes = tuple(Drop(column=noise(n, 10)) for n in range(columns))
    return RunRequest.about(TABLE, run_key("drift", TABLE, (), 2, shadow=False)).replace(
        changes=changes
    )


def converter(folder, **more):
    return data_converter(Settings(data_dir=folder, **more))


def test_an_ordinary_run_is_its_own_memo():
    run = request(20).new_run(NOW)
    assert memo_of(run) == {MEMO_KEY: run}


def test_an_outline_fits_whatever_the_run_holds():
    def verdict(n):
        said = {name: noise((n, name), 2000) for name in ("id", "principal", "comment", "finding")}
        message = Message(**said, plan_digest=noise(n, 2000))
        return JudgedMessage(action="approve", message=message, at=NOW, refusal=noise(-n, 2000))

    verdicts = tuple(map(verdict, range(20)))
    run = request(2000).new_run(NOW)
    run = run.replace(
        verdicts=verdicts,
        approvals=verdicts,
        approval=verdict(21),
        requested_by=noise("asker", 5000),
        trouble=noise("trouble", 5000),
        stop=Ending(state=State.REJECTED, reason=noise("stop", 5000)),
        ending=Ending(state=State.REJECTED, reason=noise("end", 5000)),
    )

    outline = memo_of(run)[MEMO_KEY]

    assert (type(outline), outline.id, fits(outline, LARGEST_MEMO)) == (RunOutline, run.id, True)


def test_a_request_past_the_limit_is_refused():
    require_sendable(request(2000), "")
    with pytest.raises(BadInput, match=r"over 120 KiB when compressed\. Name fewer\."):
        require_sendable(request(8000), "Name fewer.")


async def test_a_large_payload_that_compresses_needs_no_store(tmp_path):
    [payload] = await converter(tmp_path).encode(["amount " * 500_000])

    assert payload.ByteSize() < 10_000
    assert await converter(tmp_path).decode([payload]) == ["amount " * 500_000]
    assert list(tmp_path.iterdir()) == []


async def test_a_very_large_payload_is_stored_as_it_was_encrypted(tmp_path, keys):
    from temporalio.api.common.v1 import Payload

    from tidegate.store.tables import blobs

    keys.hold(keys.new)
    encrypting, text = converter(tmp_path, encryption={"keys_file": keys.path}), noise(1, 200_000)
    [reference] = await encrypting.encode([text])

    assert (reference.ByteSize() < 500, await encrypting.decode([reference])) == (True, [text])
    store = Store(Settings(data_dir=tmp_path).store_url)
    [row] = store.database.rows(blobs.select())
    stored = Payload.FromString(store.blobs.get_bytes(row.address))
    assert stored.metadata["encoding"] == b"binary/encrypted"


async def test_a_broken_store_fails_no_payload_that_is_only_for_showing(tmp_path):
    from temporalio.api.common.v1 import Payload
    from temporalio.common import RawValue
    from temporalio.exceptions import TemporalError

    (tmp_path / "store.db").mkdir()
    shown = Payload(metadata={"encoding": b"json/plain", FOR_SHOWING: b"true"}, data=b"1")

    [reference] = await converter(tmp_path).encode([RawValue(shown)])

    with pytest.raises(TemporalError):
        await converter(tmp_path).decode([reference])
    with pytest.raises(TemporalError):
        await converter(tmp_path).encode([noise(1, 200_000)])
