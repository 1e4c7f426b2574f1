"""Runs DataHub's connectors against the stand-in, and asks tidegate about what they wrote."""

import hashlib
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from platformdirs import user_cache_path
from typer.testing import CliRunner

from devstack.files import locked
from devstack.tools import run, tool_environment
from starter.cli.app import app
from tests.integration.clients.datahub.conftest import connect  # noqa: F401
from tidegate.clients.datahub.column_reads import column_reads
from tidegate.core.urns import short_name
from tidegate.drift.detection import find_drifts

CONNECTORS = "acryl-datahub[dbt,lookml,postgres,sql-queries]"
PINS = Path(__file__).with_name("constraints.txt")
# What `datahub ingest` does, without asking the internet for newer releases.
PIPELINE = """
import json, sys
from datahub.ingestion.run.pipeline import Pipeline
pipeline = Pipeline.create(json.loads(sys.argv[1]))
pipeline.run()
pipeline.pretty_print_summary()
pipeline.raise_from_status()
"""
CONFIGURATION = """
[datahub]
url = "{url}"
service_accounts = ["etl"]
[finops]
window = "1d"
minimum_age = "1d"
prices = {{ postgres = 20, snowflake = 20, bigquery = 20 }}
compute_prices = {{ duckdb = 3600 }}
"""


@pytest.fixture(scope="session")
def connectors():
    """The Python of the connectors' own environment: they need an older SQLAlchemy than ours."""
    wanted = f"{CONNECTORS} {sys.version} {PINS.read_text()}"
    digest = hashlib.sha256(wanted.encode()).hexdigest()[:8]
    folder = user_cache_path("tidegate") / f"connectors-{digest}"
    python, complete = folder / "bin" / "python", folder / ".complete"
    with locked(folder.with_suffix(".lock")):
        if not complete.exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            packages = ["--quiet", "--constraint", PINS, CONNECTORS]
            uv = [sys.executable, "-m", "uv", "pip", "install", "--system-certs"]
            # uv is several times faster, but does not read pip's settings.
            if subprocess.run([*uv, "--python", python, *packages]).returncode:
                subprocess.run([python, "-m", "pip", "install", *packages], check=True)
            complete.touch()
    return python


@pytest.fixture(scope="session")
def ingest(connectors, tmp_path_factory):
    """Runs a connector. Every setting that is not given has the connector's default."""

    def ingest(hub, source, **config):
        folder = tmp_path_factory.mktemp(source)
        sink = {"type": "datahub-rest", "config": {"server": hub.url, "token": hub.token}}
        recipe = {"source": {"type": source, "config": config}, "sink": sink}
        env = tool_environment() | {"PYTHONPATH": "", "HOME": str(folder)}
        done = run([connectors, "-c", PIPELINE, json.dumps(recipe, default=str)], folder, env)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]

    return ingest


@pytest.fixture
def ask(hub, tmp_path, monkeypatch):
    """Runs a command on the module's `hub`, and returns its JSON."""
    (tmp_path / "tidegate.toml").write_text(CONFIGURATION.format(url=hub.url))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", hub.token)

    def ask(*arguments):
        result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
        assert result.stdout, result.stderr
        return json.loads(result.stdout)

    return ask


@pytest.fixture
def scan(ask):
    """Scans for unused tables, and returns the entries by name."""
    return lambda: {short_name(each["urn"]): each for each in ask("finops", "scan")["datasets"]}


@pytest.fixture
def catalog(connect, hub):  # noqa: F811
    return connect(hub)[1]


@pytest.fixture
def reached(catalog):
    """Gives each consumer of a table by name, with how far the columns are traced to it."""

    async def reached(table, *columns):
        impact = await catalog.downstream(await catalog.resolve(table), columns)
        assert impact.complete
        return {each.name: each.precision for each in impact.consumers}

    return reached


@pytest.fixture
def drift(catalog):
    """Gives the changes of a table's latest schema version that broke something."""

    async def drift(table):
        drifts = find_drifts(await catalog.schema_versions(await catalog.resolve(table)))
        return [str(change) for latest in drifts[-1:] for change in latest.changes]

    return drift


@pytest.fixture
def reads(catalog):
    """Gives the contract gate's verdict on the reads of a column since yesterday."""

    async def reads(table, column):
        dataset, now = await catalog.resolve(table), datetime.now(UTC)
        period = {"since": now - timedelta(days=1), "until": now}
        found = await column_reads(catalog.client, dataset, [column], **period, ignoring=["etl"])
        return found.verdict

    return reads
