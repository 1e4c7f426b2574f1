"""The benchmark must be able to fail."""

import shutil

import pytest

from tests.benchmarks.mutation.__main__ import main
from tests.benchmarks.mutation.deployed import DeployedProject
from tests.benchmarks.mutation.refactoring import ALIAS, LOST, WRONG, mutations, try_mutation
from tests.unit.patching.sql.cases import FIXTURES
from tidegate.patching.model import PatchReport
from tidegate.patching.refactoring.dbt.boundaries import Boundaries


@pytest.fixture
def folder(tmp_path):
    shutil.copy(FIXTURES / "shop.sql", tmp_path / "setup.sql")
    (tmp_path / "joined.sql").write_text("select amount, total from orders, budgets")
    (tmp_path / "star.sql").write_text("select * from orders")
    (tmp_path / "other.sql").write_text("select id from orders")
    return [str(tmp_path), "--only", "orders.amount", "--schema", "with"]


def test_it_counts_plain_and_clashing_renames(folder, capsys):
    assert not main(folder)

    report = capsys.readouterr().out
    for kind in ("plain", "clashing"):
        assert f"{kind} | 1 | 2 | 2 (100.0%) | 0 (0.0%) | 0 | 0 | 1 | 0 | 0 |" in report


def test_it_catches_a_patcher_that_does_nothing(folder, capsys, monkeypatch):
    monkeypatch.setattr("tests.benchmarks.mutation.outcomes.patch_folder", lambda *_: PatchReport())

    assert main(folder)
    assert "silently wrong: star.sql" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "only"), [("move", "orders"), ("supersede", "orders.amount")])
def test_it_judges_moves_and_superseded_columns(folder, capsys, monkeypatch, kind, only):
    arguments = [*folder, "--kind", kind, "--only", only]
    assert not main(arguments)
    assert "handed over:" not in capsys.readouterr().out

    monkeypatch.setattr("tests.benchmarks.mutation.outcomes.patch_folder", lambda *_: PatchReport())
    assert main(arguments)
    assert "silently wrong: joined.sql" in capsys.readouterr().out


@pytest.mark.slow
def test_the_refactoring_mode_catches_lost_history_and_needless_aliases(tmp_path, monkeypatch):

    files = {
        "dbt_project.yml": "name: shop\nprofile: shop\n",
        "seeds/raw.csv": "id,cents\n" + "".join(f"{n},{n * 7}\n" for n in range(20)),
        "models/base.sql": "select id, cents as amount from {{ ref('raw') }}",
        "models/middle.sql": "select id, amount from {{ ref('base') }}",
        "models/mart.sql": "select id, amount from {{ ref('middle') }}",
    }
    for path, text in files.items():
        (tmp_path / "shop" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "shop" / path).write_text(text)
    project = DeployedProject(tmp_path / "shop", tmp_path, seed=1)
    [mutation] = (e for e in mutations(project) if (e.table, e.column) == ("base", "amount"))

    assert project.made_incremental == ["model.shop.mart"]
    assert project.before.tables["model.shop.mart"].rows.total() == 20
    assert project.before.tables["model.shop.middle"].rows.total() == 18
    sound = try_mutation(project, mutation)
    assert sound == {"Renames": 1, "No person": 1, "Tables changed": 2, "Stopped at history": 1}

    monkeypatch.setattr(Boundaries, "stored_as", lambda *_: "")
    assert try_mutation(project, mutation).keys() >= {WRONG, LOST}
    monkeypatch.setattr(Boundaries, "at", lambda *_: ("exposure", "", ""))
    assert ALIAS in try_mutation(project, mutation)
