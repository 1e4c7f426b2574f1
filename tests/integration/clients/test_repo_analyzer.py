"""Lessons never leave a repository worse off than it would be without them."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from tests.unit.patching.folders import write
from tidegate.clients.git import analyzer
from tidegate.clients.git.dbt_packages import PackageInstaller
from tidegate.clients.sandbox import Sandbox
from tidegate.config.integrations import DbtSettings
from tidegate.config.settings import RepositorySettings
from tidegate.core.changes import Rename
from tidegate.patching.lessons import EditShape, Lesson, LessonOrigin
from tidegate.patching.model import PatchRequest

WITHOUT_AS = Lesson(
    shape=EditShape(
        change="rename",
        occasion="patched",
        place="output",
        before=("<column>",),
        after=("<new column>", " <old name>"),
    ),
    origin=LessonOrigin(run_id="first", repository="acme/shop"),
)
REQUEST = PatchRequest(table="orders", changes=(Rename(column="amount", new_name="total"),))
OURS = b"select total as amount from orders"


@pytest.fixture
def analyze(tmp_path):
    def checkout(commit):
        return nullcontext(write(tmp_path, {"a.sql": "select amount from orders"}))

    def analyze(**settings):
        repository = RepositorySettings(name="acme/taxis", url="http://forge.invalid", **settings)
        repo_analyzer = analyzer.RepoAnalyzer(
            SimpleNamespace(checkout=checkout),
            repository,
            Sandbox(),
            PackageInstaller(DbtSettings(download_packages=False), tmp_path),
        )
        return repo_analyzer.repair("head", REQUEST, [WITHOUT_AS], offered=None, verify=True)

    return analyze


def test_a_learned_edit_that_fails_verify_gives_way_to_our_own(analyze):
    assert analyze().report.patched[0].patched == b"select total amount from orders"
    found = analyze(verify=[sys.executable, "-c", "assert ' as ' in open('a.sql').read()"])
    assert (found.may_be_offered, found.report.patched[0].patched) == (True, OURS)


def test_a_fault_in_applying_lessons_leaves_our_own_patch(analyze, monkeypatch):
    monkeypatch.setattr(analyzer, "apply_lessons", lambda *_: 1 / 0)
    assert analyze().report.patched[0].patched == OURS
