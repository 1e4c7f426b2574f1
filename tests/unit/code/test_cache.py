"""The cache on disk may save work, and never changes a result."""

import os

import pytest

from tidegate.code import cache


@pytest.fixture
def folder(tmp_path):
    cache.use(tmp_path)
    yield tmp_path
    cache.use(None)


class Counted:
    """Asks for the columns of a table, and counts how often it has to."""

    def __init__(self):
        self.runs = 0
        self.tables = {"orders": ["id"], "payments": ["amount"]}

    def __call__(self, table="orders"):
        def compute(ask):
            self.runs += 1
            return tuple(ask(table))

        return cache.remembered(tuple[str, ...], table, compute, self.tables.get)


def test_a_result_is_worked_out_once(folder):
    columns = Counted()

    assert (columns(), columns(), columns.runs) == (("id",), ("id",), 1)


def test_nothing_is_kept_until_a_command_asks_for_it():
    columns = Counted()

    assert (columns(), columns(), columns.runs) == (("id",), ("id",), 2)


def test_a_result_is_dropped_once_an_answer_behind_it_differs(folder):
    columns = Counted()
    columns()
    columns.tables["orders"] = ["id", "total"]

    assert columns() == ("id", "total")


def test_another_version_does_not_use_the_results(folder, monkeypatch):
    columns = Counted()
    columns()
    monkeypatch.setattr(cache, "_version", lambda: "another")
    columns()

    assert columns.runs == 2


def test_two_keys_with_one_place_do_not_mix(folder, monkeypatch):
    monkeypatch.setattr(cache, "_PLACES", 1)
    columns = Counted()

    assert [columns(), columns("payments"), columns()] == [("id",), ("amount",), ("id",)]


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda kept: kept[:-5], lambda kept: kept + b"x", lambda kept: kept[::-1]],
    ids=["empty", "cut off", "longer", "garbled"],
)
def test_a_damaged_entry_is_only_a_miss_and_is_mended(folder, damage):
    columns = Counted()
    columns()
    [entry] = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))

    assert (columns(), columns(), columns.runs) == (("id",), ("id",), 2)


def test_a_folder_that_is_gone_is_only_slow(folder):
    folder.rmdir()

    assert Counted()() == ("id",)


def test_the_cache_can_be_switched_off(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.VARIABLE, "off")

    assert cache.folder_for(tmp_path) is None


def test_a_branch_cannot_bring_its_own_results(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))

    assert cache.folder_for(tmp_path / "models") is None


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_only_a_private_folder_is_used(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))
    made = cache.folder_for(tmp_path / "code")
    assert made.stat().st_mode & 0o777 == 0o700

    made.chmod(0o755)
    assert cache.folder_for(tmp_path / "code") is None
