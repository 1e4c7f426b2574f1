"""API keys and TLS, against the real Temporal server behind a terminator."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.e2e.security.terminator import SERVER_NAME, Certificate, Terminator
from tidegate.config import Settings
from tidegate.core.errors import SetupError
from worker import connection
from worker.connection import connect


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    authority, other = Certificate(folder, "authority"), Certificate(folder, "other")
    Certificate(folder, "client", authority)
    Certificate(folder, "stranger", other)
    Certificate(folder, "early", authority, days=(1, 2))
    return SimpleNamespace(
        folder=folder,
        authority=authority,
        server=Certificate(folder, "server", authority),
        expired=Certificate(folder, "expired", authority, days=(-2, -1)),
    )


@pytest.fixture(autouse=True)
def in_pki_folder(pki, monkeypatch):
    monkeypatch.chdir(pki.folder)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(pki.folder / "no-profile.toml"))


@pytest.fixture
def mutual(temporal, pki):
    return Terminator(temporal.address, pki.server, clients_of=pki.authority)


TRUSTING = {"tls_ca_file": "authority.crt", "tls_server_name": SERVER_NAME}


def presenting(name):
    return {"tls_cert_file": f"{name}.crt", "tls_key_file": f"{name}.key"}


async def reach(terminator, **keys):
    async with terminator.listening() as address:
        client = await connect(Settings(temporal={"address": address, **keys}))
        await client.count_workflows()


async def test_the_configuration_gives_mutual_tls(mutual, tmp_path, pki):
    from_windows = tmp_path / "authority.crt"
    from_windows.write_text(pki.authority.file.read_text(), "utf-16", newline="\r\n")

    await reach(mutual, **TRUSTING | presenting("client") | {"tls_ca_file": from_windows})

    assert mutual.clients == ["client"]
    assert mutual.calls[-1][":path"].endswith("/CountWorkflowExecutions")
    assert "authorization" not in mutual.calls[-1]


@pytest.mark.parametrize("form", ["PATH", "DATA"])
async def test_the_variables_beat_the_configuration(mutual, monkeypatch, pki, form):
    files = {"SERVER_CA_CERT": "authority.crt", "CLIENT_CERT": "client.crt"}
    for name, file in (files | {"CLIENT_KEY": "client.key"}).items():
        value = file if form == "PATH" else (pki.folder / file).read_text()
        monkeypatch.setenv(f"TEMPORAL_TLS_{name}_{form}", value)
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", SERVER_NAME)
    monkeypatch.setenv("TEMPORAL_API_KEY", "from-variable")
    beaten = {"tls_ca_file": "other.crt", "tls_server_name": "wrong", "api_key_file": "absent"}

    await reach(mutual, **beaten, **presenting("stranger"))

    assert mutual.clients == ["client"]
    assert {call["authorization"] for call in mutual.calls} == {"Bearer from-variable"}


async def test_a_profile_fills_in_what_the_configuration_leaves_out(mutual, tmp_path, monkeypatch):
    (tmp_path / "temporal.toml").write_text(
        '[profile.default]\napi_key = "from-profile"\n'
        '[profile.default.tls]\nserver_name = "wrong"\n'
        'client_cert_path = "client.crt"\nclient_key_path = "client.key"\n'
    )
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))

    await reach(mutual, **TRUSTING)

    assert mutual.clients == ["client"]
    assert mutual.calls[-1]["authorization"] == "Bearer from-profile"


async def test_a_replaced_api_key_is_sent_without_reconnecting(
    temporal, pki, tmp_path, monkeypatch
):
    monkeypatch.setattr(connection, "API_KEY_SECONDS", 0.01)
    terminator = Terminator(temporal.address, pki.server, api_keys=["first", "second"])
    file, sent = tmp_path / "api-key", []
    file.write_text("first\n")
    async with terminator.listening() as address:
        keys = {"address": address, "api_key_file": file, **TRUSTING}
        client = await connect(Settings(temporal=keys))
        for content in ("", "second\n"):
            file.write_text(content)
            await asyncio.sleep(0.03)
            await client.count_workflows()
            sent.append(terminator.calls[-1]["authorization"])

    assert sent == ["Bearer first", "Bearer second"]
    assert terminator.calls[-1]["temporal-namespace"] == "default"
    assert len(terminator.clients) == 1


async def test_an_api_key_turns_tls_on_unless_it_is_turned_off(temporal, monkeypatch):
    monkeypatch.setenv("TEMPORAL_API_KEY", "key")
    plain = {"address": temporal.address}
    with pytest.raises(SetupError, match="does not speak TLS"):
        await connect(Settings(temporal=plain))
    await connect(Settings(temporal=plain | {"tls": False}))
    monkeypatch.setenv("TEMPORAL_TLS", "false")
    await connect(Settings(temporal=plain | TRUSTING))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"api_key_file": "absent"}, "file absent cannot be read"),
        ({"tls_ca_file": "absent"}, "CA certificate absent cannot be read"),
        ({"tls_ca_file": "client.key"}, "client.key holds no certificate"),
        ({"tls_cert_file": None}, "client.key has no certificate. Set temporal.tls_cert_file"),
        ({"tls_key_file": None}, "client.crt has no key. Set temporal.tls_key_file"),
        ({"tls_key_file": "client.crt"}, "holds no usable private key"),
        ({"tls_key_file": "stranger.key"}, "does not belong to the client certificate"),
        (presenting("expired"), "expired.crt expired on 2"),
        (presenting("early"), "early.crt is not valid before 2"),
        (presenting("stranger"), "refused the client certificate"),
        ({"tls_cert_file": None, "tls_key_file": None}, "demands a client certificate"),
        ({"tls_ca_file": "other.crt"}, "not trusted here"),
        ({"tls_server_name": "wrong.test"}, "certificate for another name"),
    ],
)
async def test_each_mistake_is_named(mutual, keys, said):
    with pytest.raises(SetupError, match=said):
        await reach(mutual, **TRUSTING | presenting("client") | keys)
    assert not mutual.calls


async def test_an_expired_server_and_a_refused_key_are_named(temporal, pki, monkeypatch):
    with pytest.raises(SetupError, match="has expired"):
        await reach(Terminator(temporal.address, pki.expired), **TRUSTING)

    monkeypatch.setenv("TEMPORAL_API_KEY", "revoked-key")
    with pytest.raises(SetupError, match="refused the credentials") as refusal:
        await reach(Terminator(temporal.address, pki.server, api_keys=["good"]), **TRUSTING)
    assert "revoked-key" not in str(refusal.value)
