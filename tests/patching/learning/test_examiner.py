"""Lessons never leave a repository worse off than it would be without them."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from tests.patching.folders import write
from tidegate import checkouts
from tidegate.config.settings import RepositorySettings
from tidegate.model.changes import Rename
from tidegate.model.lessons import Lesson, Origin, Shape
from tidegate.model.patches import PatchRequest

WITHOUT_AS = Lesson(
    shape=Shape(
        change="rename",
        occasion="patched",
        place="output",
        before=("<column>",),
        after=("<new column>", " <old name>"),
    ),
    origin=Origin(run_id="first", repository="acme/shop"),
)
REQUEST = PatchRequest(table="orders", changes=(Rename(column="amount", new_name="total"),))
OURS = b"select total as amount from orders"


@pytest.fixture
def examine(tmp_path):
    def checkout(commit):
        return nullcontext(write(tmp_path, {"a.sql": "select amount from orders"}))

    def examination(**settings):
        repository = RepositorySettings(name="acme/taxis", url="http://forge.invalid", **settings)
        examiner = checkouts.Examiner(SimpleNamespace(checkout=checkout), repository, ())
        return examiner.repair("head", REQUEST, [WITHOUT_AS], offered=None, verify=True)

    return examination


def test_a_learned_edit_that_fails_verify_gives_way_to_our_own(examine):
    assert examine().report.patched[0].patched == b"select total amount from orders"
    found = examine(verify=[sys.executable, "-c", "assert ' as ' in open('a.sql').read()"])
    assert (found.may_be_offered, found.report.patched[0].patched) == (True, OURS)


def test_a_fault_in_applying_lessons_leaves_our_own_patch(examine, monkeypatch):
    monkeypatch.setattr(checkouts, "apply_lessons", lambda *_: 1 / 0)
    assert examine().report.patched[0].patched == OURS
