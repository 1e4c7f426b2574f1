"""Keeps samples of what a release writes outside Temporal and its store.

`make samples` runs this for the version in pyproject.toml. To record an earlier release, set
TIDEGATE_TEST_RELEASE to a checkout of it that has its own .venv.
"""

import json
import lzma
import os
import shutil
import tomllib
from pathlib import Path

import pytest

from devstack.standins.datahub import create_app
from tests.e2e.test_incident import shop  # noqa: F401
from tests.fakes.serving import serve_in_thread
from tests.replay.installation import ROOT, Installation
from tests.replay.open_runs import OpenRuns
from tests.replay.test_released_samples import FOLDER, RENAME
from tests.support.datahub import TOKEN, DataHub

KINDS = {"drift": "approved", "change": "change", "finops": "finops", "incident": "incident"}


@pytest.fixture
def app():
    return create_app(TOKEN)


@pytest.fixture
def datahub(app):
    with serve_in_thread(app) as url:
        hub = DataHub(url, TOKEN, is_standin=True)
        with hub.http:
            yield hub


@pytest.mark.timeout(900)
def test_record(world, app, shop, slack, teams):  # noqa: F811
    source = Path(os.environ.get("TIDEGATE_TEST_RELEASE", ROOT))
    release = Installation(source, source / ".venv" / "bin" / "python")
    runs = OpenRuns(world, shop, slack, teams)
    with release.worker(world.folder / "worker.log"):
        runs.park(release)
        release.tidegate("approve", runs.ids["signalled"])
        runs.finish(release)

    folder = FOLDER / tomllib.loads((source / "pyproject.toml").read_text())["project"]["version"]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for kind, name in KINDS.items():
        write(folder / f"audit-{kind}.json", release.tidegate("audit", "export", runs.ids[name]))
        write(folder / f"why-{kind}.json", release.tidegate("why", runs.urns[name]))
    rows = [change.row for change in app.state.catalog.store.versioned_log]
    writes = json.dumps([(row.urn, row.aspect, row.value) for row in rows])
    (folder / "datahub-writes.json.xz").write_bytes(lzma.compress(writes.encode()))

    world.config["repositories"] = []
    world.save_config()
    urn, snapshot = table_with_consumers(world), folder / "snapshot.json"
    dry_run = ("change", urn, "--rename", RENAME, "--dry-run")
    release.tidegate(*dry_run, "--save-snapshot", snapshot)
    write(folder / "dry-run.json", release.tidegate(*dry_run, "--snapshot", snapshot))


def table_with_consumers(world):
    """Give a snapshot something of each part: lineage, labels, usage, checks and a precedent."""
    datahub, owned = world.datahub, {"owners": [world.owner]}
    urn = datahub.dataset(
        f"{world.table}_approved", {"id": "int", "amount_eur": "numeric"}, **owned
    )
    datahub.label(urn, "amount_eur", datahub.tag("PII"))
    datahub.usage(urn, range(3), users={"analyst": 3}, columns={"amount_eur": 3})
    datahub.assertion(urn, "SUCCESS")
    lineage = {"total": [(urn, "amount_eur")]}
    mart = datahub.dataset("shop.marts.sales", ["total"], column_lineage=lineage, **owned)
    datahub.domain("Finance", mart)
    datahub.dashboard("board", [datahub.chart("sales", [mart], fields=[(mart, "total")])])
    datahub.model("forecast", [mart])
    return urn


def write(path, content):
    path.write_text(json.dumps(content, indent=1) + "\n")
