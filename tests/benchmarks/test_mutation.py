"""The benchmark must be able to fail."""

import shutil

import pytest

from tests.benchmarks.mutation.__main__ import main
from tests.unit.patching.sql.cases import FIXTURES
from tidegate.patching.model import PatchReport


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
