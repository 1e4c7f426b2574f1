import json
import subprocess

import duckdb
import pytest
import typer

from starter.cli.preview import preview, record_snapshot
from starter.cli.views.preview import _evidence
from tests.support.datahub import datahub_standin
from tidegate.catalog.impact.model import ValidationCheck
from tidegate.catalog.validation.probes import ColumnComparison, Probes
from tidegate.change import service
from tidegate.change.direct.model import STAGED
from tidegate.config import load_settings
from tidegate.core.changes import parse_changes
from tidegate.core.errors import BadInput

RENAME = parse_changes(["EMAIL:mail"])
PROJECT = {
    "dbt_project.yml": "name: shop\n",
    "models/buyers.sql": "select\n    id,\n    email\nfrom raw.people\n",
    "models/letters.sql": "select email from {{ ref('buyers') }}\n",
    "models/tally.sql": "select count(id) as buyers from {{ ref('buyers') }}\n",
}
REPORTS = {"everyone.sql": "select * from shop.main.buyers\n"}


@pytest.fixture(scope="module")
def hub():
    with datahub_standin() as hub:
        owned = {"owners": ["urn:li:corpuser:analyst"]}
        hub.dataset("shop.raw.people", {"id": "integer", "email": "text"})
        table = hub.dataset("shop.main.buyers", {"id": "integer", "email": "text"}, **owned)
        hub.label(table, "email", hub.term("PII"))
        for name in ("letters", "tally"):
            path = {"dbt_file_path": f"models/{name}.sql"}
            model = hub.dataset(f"shop.main.{name}", upstreams=[table], properties=path, **owned)
        hub.chart("[red]\x1b[2J", [model], **owned)
        yield hub


@pytest.fixture
def dry_run(hub, tmp_path, monkeypatch, capsys):
    (tmp_path / "tidegate.toml").write_text(f'[datahub]\nurl = "{hub.url}"\n')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", hub.token)

    def dry_run(dataset="buyers", changes=RENAME, probes=None, *, as_json=True, **files):
        files = dict.fromkeys(("snapshot", "save_snapshot", "save_patch")) | files
        code = 0
        try:
            preview(dataset, changes, probes or Probes(), STAGED, as_json=as_json, **files)
        except typer.Exit as stop:
            code = stop.exit_code
        printed = capsys.readouterr().out
        return code, json.loads(printed) if as_json else printed

    return dry_run


@pytest.fixture
def configure(dry_run, gitea, tmp_path, monkeypatch):
    def configure(files):
        name = gitea.create_repository(files)
        monkeypatch.setenv("GITEA_TOKEN", gitea.token)
        with (tmp_path / "tidegate.toml").open("a") as file:
            file.write(f'[[repositories]]\nname = "{name}"\nurl = "{gitea.url}"\n')
            file.write('dialect = "postgres"\n')
        return name

    return configure


def applied(patch, files, folder):
    folder.mkdir()
    for path, text in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    subprocess.run(["git", "apply", patch], cwd=folder, check=True)
    return folder


def test_a_read_token_is_enough_and_the_package_is_then_ddl(hub, dry_run, tmp_path):
    code, answer = dry_run(save_patch=tmp_path / "change.patch")
    assert (code, answer["verdict"], answer["replay"]) == (0, "needs_approval", False)
    assert [(each["name"], each["points"]) for each in answer["risk"]["factors"]] == [
        ("change", 25),
        ("downstream", 15),
        ("dashboard", 15),
        ("governed_field", 10),
    ]
    assert answer["required_approvers"][0]["owners"] == ["urn:li:corpuser:analyst"]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["change.patch", "tidegate.toml"]
    folder = applied(tmp_path / "change.patch", {}, tmp_path / "empty")
    assert "mail" in (folder / "shop_main_buyers.expand.sql").read_text()


def test_the_page_shows_users_text_as_text(dry_run):
    _, page = dry_run(as_json=False)
    assert "Risk: high, 65 of 100" in page
    assert "[red]\\x1b[2J" in page
    assert "Replay" not in page


def test_the_page_keeps_a_long_path_whole(dry_run, configure):
    path = f"{'quarterly_' * 14}report.sql"
    name = configure({path: REPORTS["everyone.sql"]})
    page = dry_run(as_json=False)[1]
    assert f"\n  {name}:{path}:1\n" in page
    assert f"  {path}\n" in page


def test_a_label_that_both_siblings_carry_is_told_once():
    cited = [f"email has the tag PII (urn:li:tag:PII on {each})" for each in ("table", "model")]
    assert _evidence(cited).plain == "email has the tag PII"


def test_a_blocked_change_gets_a_patch_for_each_repository(
    dry_run, configure, gitea, tmp_path, monkeypatch
):
    reports, project = configure(REPORTS), configure(PROJECT)
    monkeypatch.setenv("TIDEGATE_RISK__REQUIRE_VALIDATION", "true")
    code, answer = dry_run(save_patch=tmp_path / "change.patch")
    assert (code, answer["verdict"], len(answer["blocks"])) == (3, "blocked", 1)
    assert [each["verdict"] for each in answer["consumers"]] == ["breaks", *["unaffected"] * 2]
    assert answer["risk"]["score"] == 40
    assert answer["uncatalogued"] == [f"{reports}:everyone.sql:1"]
    patches = {repository: path for path, repository in answer["saved_patches"].items()}
    assert patches[project] == str(tmp_path / "change.patch")
    built = applied(patches[project], PROJECT, tmp_path / "project")
    assert " as mail" in (built / "models/buyers.sql").read_text().lower()
    assert all((built / each["path"]).exists() for each in answer["packages"][1]["files"])
    pinned = applied(patches[reports], REPORTS, tmp_path / "reports")
    assert "*" not in (pinned / "everyone.sql").read_text()
    assert list(gitea.branches(project)) == ["main"]


def test_a_failed_package_check_blocks(dry_run, configure, monkeypatch):
    def spoilt(folder, request, real=service.opening_package, **options):
        failed = ValidationCheck(name="hashes match", outcome="failed", detail="one differs")
        return real(folder, request, **options).replace(checks=(failed,))

    monkeypatch.setattr(service, "opening_package", spoilt)
    name = configure(REPORTS)
    code, answer = dry_run()
    assert code == 3
    assert answer["blocks"] == [
        f"The package for {name} failed the check hashes match: one differs"
    ]


def test_a_shift_in_the_warehouse_blocks(hub, dry_run, tmp_path):
    hub.dataset("till.main.sales", {"amount": "double"}, platform="duckdb")
    with duckdb.connect(tmp_path / "till.duckdb") as warehouse:
        warehouse.execute("create table sales as select 100.0 as amount, 90.0 as net")
    with (tmp_path / "tidegate.toml").open("a") as file:
        file.write('[warehouse]\nplatform = "duckdb"\ndatabase_file = "till.duckdb"\n')
        file.write('allowlist = ["till.*"]\n')
    probes = Probes(comparisons=(ColumnComparison(column="amount", candidate="net"),))
    code, page = dry_run("sales", parse_changes(redefinitions=["amount"]), probes, as_json=False)
    assert code == 3
    assert "Blocked\n  •  The validation shift of amount to net failed" in page
    assert "critical  Financial exposure" in page


def test_a_probe_without_a_warehouse_is_not_passed_over(dry_run):
    probes = Probes(comparisons=(ColumnComparison(column="id", candidate="key"),))
    [check] = dry_run(probes=probes)[1]["validation"]
    assert check["outcome"] == "inconclusive"


def test_a_replay_is_labelled_asks_nobody_and_agrees(hub, dry_run, tmp_path):
    path = tmp_path / "seen.json"
    _, live = dry_run(save_snapshot=path)
    hub.forget_requests()
    assert dry_run(snapshot=path) == (0, live | {"replay": True})
    assert dry_run(snapshot=path, as_json=False)[1].startswith("Replay of ")
    assert dry_run(changes=parse_changes(drops=["email"]), snapshot=path)[1]["risk"]["score"] == 80
    with pytest.raises(BadInput, match="recorded for email, not for id"):
        dry_run(changes=parse_changes(drops=["id"]), snapshot=path)
    assert hub.requests() == []


async def test_a_live_start_can_record_too(dry_run, tmp_path):
    await record_snapshot(load_settings(), "buyers", RENAME, tmp_path / "seen.json")
    assert b"shop.main.letters" in (tmp_path / "seen.json").read_bytes()


def test_bad_input_is_refused(dry_run, tmp_path):
    with pytest.raises(BadInput, match="Did you mean 'email'"):
        dry_run(changes=parse_changes(drops=["emial"]))
    with pytest.raises(BadInput, match="cannot be read"):
        dry_run(snapshot=tmp_path / "missing.json")
    with pytest.raises(BadInput, match="cannot be written"):
        dry_run(save_patch=tmp_path / "missing" / "change.patch")
