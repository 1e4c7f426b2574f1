"""Sharing work with a second core gives what one core gives."""

import os
import time

import pytest

from tidegate.core import cores
from tidegate.core.cores import allow_forking, on_two_cores

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.setattr(cores.threading, "active_count", lambda: 1)
    allow_forking()
    yield
    allow_forking(False)


@pytest.fixture
def shared(tmp_path, two_cores):
    """Runs work on four items. The parent surely begins the first, and the child the last."""

    def run(work):
        def in_turn(item):
            (tmp_path / str(item)).touch()
            while not ((tmp_path / "0").exists() and (tmp_path / "3").exists()):
                time.sleep(0.001)
            return work(item)

        return on_two_cores(in_turn, range(4))

    return run


def test_results_come_in_order_from_both_processes(shared):
    items, processes = zip(*shared(lambda item: (item, os.getpid())), strict=True)

    assert items == (0, 1, 2, 3)
    assert processes[0] == os.getpid() != processes[3]


def test_the_work_of_a_child_that_dies_is_done_again(shared):
    parent = os.getpid()

    assert shared(lambda item: item if os.getpid() == parent else os._exit(1)) == [0, 1, 2, 3]


def test_a_result_that_cannot_be_sent_is_worked_out_again(shared):
    assert [each() for each in shared(lambda item: lambda: item)] == [0, 1, 2, 3]


def test_an_error_in_the_child_is_raised_here(shared):
    with pytest.raises(ZeroDivisionError):
        shared(lambda item: 1 / (3 - item))


def test_a_child_starts_no_child_of_its_own(shared):
    *_, in_child = shared(lambda _: {os.getpid(), *on_two_cores(_process, range(50))})

    assert len(in_child) == 1


def test_few_items_are_not_worth_a_child(two_cores, monkeypatch):
    monkeypatch.setattr(os, "fork", pytest.fail)

    assert on_two_cores(str, range(3), at_least=4) == ["0", "1", "2"]


def test_a_process_forks_only_if_it_has_said_that_it_may(two_cores, monkeypatch):
    monkeypatch.setattr(os, "fork", pytest.fail)
    allow_forking(False)

    assert on_two_cores(str, range(3)) == ["0", "1", "2"]


def _process(_):
    return os.getpid()
