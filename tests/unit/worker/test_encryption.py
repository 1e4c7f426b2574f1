"""Keys as people write them, and what the codec makes of payloads."""

import base64

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.exceptions import ApplicationError

from activities.runtime import NOT_SENT
from tidegate.config import Settings, load_settings
from tidegate.config.keyring import Key, Keyring
from tidegate.core.errors import SetupError
from worker.encryption import FORMAT, KEY_ID, Undecryptable, data_converter

FIXED = Key(bytes(range(32)))


def settings_for(keys, **more):
    return Settings(encryption={"keys_file": keys.path, **more})


async def test_the_first_key_encrypts_and_all_decrypt(keys):
    (plain,) = await data_converter(Settings()).encode(["amount"])
    keys.hold(keys.old)
    converter = data_converter(settings_for(keys))
    first, again = await converter.encode(["amount"] * 2)
    keys.hold(keys.new, keys.old)
    (second,) = await converter.encode(["amount"])

    assert [each.metadata[KEY_ID].decode() for each in (first, second)] == [
        keys.old.id,
        keys.new.id,
    ]
    assert first.data != again.data
    assert b"amount" not in first.SerializeToString()
    assert await converter.decode([plain, first, second]) == ["amount"] * 3

    reader = data_converter(settings_for(keys, encrypt=False))
    assert await reader.decode([second]) == ["amount"]
    assert await reader.encode(["amount"]) == [plain]

    keys.hold(keys.new)
    for lacking in (converter, data_converter(Settings())):
        with pytest.raises(Undecryptable, match=f"key {keys.old.id} is not in"):
            await lacking.decode([first])


async def test_the_first_format_still_opens_and_shows_tampering(keys):
    keys.hold(FIXED)
    converter = data_converter(settings_for(keys))
    metadata = {"encoding": b"binary/encrypted", FORMAT: b"tidegate/1", KEY_ID: b"e96b0fd9"}
    data = base64.b64decode(
        "Lcw62De6DqsV21/DeM2czusHnf9VnqrXHeam1trvxRWZcoTH/yd1WJwhkvJcCid6nRAbt8bkiMKWiFFoL3M="
    )

    assert await converter.decode([Payload(metadata=metadata, data=data)]) == ["amount"]
    for altered in (data[:-1] + b"?", b""):
        with pytest.raises(Undecryptable, match="altered"):
            await converter.decode([Payload(metadata=metadata, data=altered)])
    with pytest.raises(Undecryptable, match="newer tidegate"):
        await converter.decode([Payload(metadata=metadata | {FORMAT: b"tidegate/2"}, data=data)])


async def test_failures_are_encrypted_except_that_a_key_is_missing(keys):
    keys.hold(keys.old)
    converter, failure = data_converter(settings_for(keys)), Failure()
    with pytest.raises(ApplicationError) as raised:
        raise ApplicationError("No column amount.") from KeyError("amount")

    await converter.encode_failure(raised.value, failure)

    for hidden in (b"amount", b"test_encryption.py"):
        assert hidden not in failure.SerializeToString()
    error = await converter.decode_failure(failure)
    assert (error.message, error.cause.message) == ("No column amount.", "'amount'")

    wrapped, failure = ApplicationError("Failed decoding arguments"), Failure()
    wrapped.__cause__ = Undecryptable("The encryption key 1 is not in keys.")
    await converter.encode_failure(wrapped, failure)
    error = await data_converter(Settings()).decode_failure(failure)
    assert ("key 1 is not in" in error.message, error.type) == (True, NOT_SENT)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_key_file_is_read_as_people_save_it(keys, encoding):
    bare = base64.b64encode(keys.old.material).decode()
    text = f"# clés\n\n  {keys.new.entry}  # since May, {keys.old.id}\n{bare}, {FIXED.entry}"
    keys.path.write_text(text, encoding, newline="\r\n")

    assert Keyring(settings_for(keys)).keys == (keys.new, keys.old, FIXED)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "key file .* cannot be read"),
        ("# none yet", "holds no key"),
        (f"{FIXED.entry}\n{FIXED.entry[:-9]}", "Entry 2 of .* is no encryption key"),
        (FIXED.entry.replace("AAEC", "AAED"), f"key {FIXED.id} in .* does not match"),
    ],
)
def test_a_broken_key_file_stops_a_start_but_not_a_running_process(keys, text, said):
    keys.hold(keys.old)
    running = Keyring(settings_for(keys))
    keys.path.unlink()
    if text:
        keys.path.write_text(text)

    with pytest.raises(SetupError, match=said) as refusal:
        Keyring(settings_for(keys))
    assert FIXED.entry[14:30] not in str(refusal.value)
    assert running.encrypting == keys.old


def test_keys_come_from_the_environment_and_never_from_the_configuration(tmp_path, monkeypatch):
    file = tmp_path / "tidegate.toml"
    file.write_text(f'[encryption]\nkeys = "{FIXED.entry}"')
    with pytest.raises(SetupError, match="name their file with `keys_file`"):
        load_settings(file)
    file.write_text("[encryption]")
    with pytest.raises(SetupError, match="TIDEGATE_ENCRYPTION_KEYS holds no key"):
        Keyring(load_settings(file))

    monkeypatch.setenv("TIDEGATE_ENCRYPTION_KEYS", FIXED.entry)
    file.write_text("")
    settings = load_settings(file)
    assert Keyring(settings).encrypting == FIXED
    hidden = {secret.variable for secret in settings.secrets}
    assert hidden >= {"TIDEGATE_ENCRYPTION_KEYS", "TEMPORAL_API_KEY"}
