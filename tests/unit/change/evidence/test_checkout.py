import os
import subprocess
from datetime import timedelta
from types import SimpleNamespace

import pytest

from starter.client.checkout import read_checkout, report_file
from tests.unit.change.evidence.builders import HEAD, NOW, OTHER, case, read, suite
from tidegate.change.evidence.checkout import Checkout, ReportFile
from tidegate.change.evidence.ci import CiJob, read_ci_job

MERGE, HOUR = "c3" * 20, timedelta(hours=1)
UNBOUND = suite(case(revision=""))


def run(environment=None):
    return SimpleNamespace(
        proposals=[SimpleNamespace(branch="ours", last_commit=HEAD, is_open=True)],
        evidence=SimpleNamespace(coverage=SimpleNamespace(revisions={"r": HEAD}, schema_hash="5")),
        policy=SimpleNamespace(evidence=SimpleNamespace(environment=environment)),
        changes=[SimpleNamespace(column="amount")],
    )


@pytest.mark.parametrize(
    ("variables", "job"),
    [
        (
            "GITHUB_ACTIONS=true GITHUB_RUN_ID=7 GITHUB_RUN_ATTEMPT=2 GITHUB_HEAD_REF=b "
            "GITHUB_REF=refs/pull/1/merge",
            CiJob("actions/7/2", "b", True),
        ),
        (
            "GITEA_ACTIONS=true GITHUB_RUN_ID=7 GITHUB_HEAD_REF= GITHUB_REF=refs/heads/a/b",
            CiJob("actions/7", "a/b"),
        ),
        (
            "GITLAB_CI=true CI_JOB_ID=7 CI_COMMIT_REF_NAME=b CI_ENVIRONMENT_NAME=qa",
            CiJob("gitlab/7", "b", False, "qa"),
        ),
        ("CIRCLECI=true CIRCLE_BUILD_NUM=7 CIRCLE_BRANCH=b", CiJob("circleci/7", "b")),
        (
            "BUILDKITE=true BUILDKITE_JOB_ID=7 BUILDKITE_BRANCH=b BUILDKITE_PULL_REQUEST=false",
            CiJob("buildkite/7", "b"),
        ),
        ("JENKINS_URL=x BUILD_NUMBER=7 GIT_BRANCH=origin/b", CiJob("jenkins/7", "b")),
        (
            "JENKINS_URL=x BUILD_NUMBER=7 BRANCH_NAME=PR-1 CHANGE_BRANCH=b",
            CiJob("jenkins/7", "b", True),
        ),
        (
            "TF_BUILD=True BUILD_BUILDID=7 SYSTEM_PULLREQUEST_SOURCEBRANCH=refs/heads/b",
            CiJob("azure/7", "b", True),
        ),
        ("BRANCH_NAME=b", CiJob()),
    ],
)
def test_each_service_names_its_job_and_branch(variables, job):
    assert read_ci_job(dict(each.split("=") for each in variables.split())) == job


@pytest.mark.parametrize(
    ("is_pull_request", "branch", "parents", "revision"),
    [
        (True, "ours", (OTHER, HEAD), HEAD),
        (True, "ours", (HEAD, OTHER), HEAD),
        (True, "ours", (OTHER, "d4" * 20), MERGE),
        (True, "ours", (HEAD,), MERGE),
        (True, "stacked", (HEAD, OTHER), MERGE),
        (False, "main", (OTHER, HEAD), MERGE),
    ],
)
def test_only_a_pull_requests_own_merge_stands_for_its_head(
    is_pull_request, branch, parents, revision
):
    checkout = Checkout(CiJob(is_pull_request=is_pull_request), MERGE, NOW, parents, branch)
    assert checkout.revision_for(run()) == revision


@pytest.mark.parametrize(("wanted", "given"), [("ci", "ci"), ("qa", "qa"), ("staging", "qa")])
def test_the_environment_is_one_that_is_true_and_not_just_the_one_wanted(wanted, given):
    reports = [read(UNBOUND).replace(target="qa")]
    bindings = Checkout(CiJob("7"), HEAD, NOW).bindings_for(run(wanted), reports, {})
    assert bindings["environment"] == (given,)
    assert "asset" not in bindings


@pytest.mark.parametrize(
    ("stamp", "is_stale"),
    [("2029-12-31T22:00:00Z", True), ("2029-12-31T22:00:00", False), ("2029-12-30T22:00:00", True)],
)
def test_a_copy_of_an_old_report_is_stale_in_any_zone_that_it_may_mean(stamp, is_stale):
    report = read(f'<testsuite timestamp="{stamp}">{case(revision="")}</testsuite>')
    refusal = Checkout(CiJob(), HEAD, NOW).why_not_its_reports([ReportFile(report, NOW + HOUR)])
    assert bool(refusal) == is_stale


def test_a_report_is_of_the_commit_that_was_checked_out_unedited_when_it_was_written(tmp_path):
    def git(*arguments):
        identity = ("-c", "user.name=a", "-c", "user.email=a@example.com")
        subprocess.run(["git", *identity, *arguments], cwd=tmp_path, check=True)

    def refusal():
        return read_checkout(tmp_path, {}).why_not_its_reports([report_file(path, read(UNBOUND))])

    path, model = tmp_path / "junit.xml", tmp_path / "a.sql"
    model.write_text("select 1")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "One")
    path.write_text(UNBOUND)
    assert refusal() is None
    model.write_text("select 22")
    assert "a.sql" in refusal()
    git("commit", "-qam", "Two")
    moved = (tmp_path / ".git/logs/HEAD").stat().st_mtime_ns
    os.utime(path, ns=(moved - 2000, moved - 2000))
    assert "Run the tests again" in refusal()
    path.write_text(UNBOUND)
    assert refusal() is None
    git("add", "junit.xml")
    assert "is committed" in refusal()
