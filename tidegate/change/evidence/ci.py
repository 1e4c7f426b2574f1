"""Reads what a CI service's variables say about the job in hand."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_MERGE_REF = re.compile(r"refs/(pull|merge-requests)/\d+/(merge|train)")


class CiJob(NamedTuple):
    """One execution of a CI job. What the service does not say is empty."""

    id: str = ""
    """It differs for each job and each retry."""
    branch: str = ""
    """For a pull request, its source."""
    is_pull_request: bool = False
    environment: str = ""
    """The one that the job deploys to."""


class _Variables(NamedTuple):
    """A service's names for those facts."""

    marker: str
    id: str
    """Several, which make the id together."""
    branch: str
    """Several, of which the first that is set counts."""
    pull_request: str = ""
    environment: str = ""


_SERVICES = {
    # Gitea also sets GitHub's variables.
    "actions": _Variables(
        "GITHUB_ACTIONS GITEA_ACTIONS GITHUB_RUN_ID",
        "GITHUB_RUN_ID GITHUB_RUN_ATTEMPT GITHUB_JOB",
        "GITHUB_HEAD_REF GITHUB_REF GITHUB_REF_NAME",
        "GITHUB_HEAD_REF",
    ),
    "gitlab": _Variables(
        "GITLAB_CI",
        "CI_PIPELINE_ID CI_JOB_ID",
        "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME CI_EXTERNAL_PULL_REQUEST_SOURCE_BRANCH_NAME "
        "CI_COMMIT_BRANCH CI_COMMIT_REF_NAME",
        "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME",
        "CI_ENVIRONMENT_NAME",
    ),
    "circleci": _Variables(
        "CIRCLECI", "CIRCLE_WORKFLOW_ID CIRCLE_BUILD_NUM", "CIRCLE_BRANCH", "CIRCLE_PULL_REQUEST"
    ),
    "buildkite": _Variables(
        "BUILDKITE",
        "BUILDKITE_BUILD_ID BUILDKITE_JOB_ID",
        "BUILDKITE_BRANCH",
        "BUILDKITE_PULL_REQUEST",
    ),
    "azure": _Variables(
        "TF_BUILD",
        "BUILD_BUILDID SYSTEM_JOBID SYSTEM_JOBATTEMPT",
        "SYSTEM_PULLREQUEST_SOURCEBRANCH BUILD_SOURCEBRANCH",
        "SYSTEM_PULLREQUEST_SOURCEBRANCH",
        "ENVIRONMENT_NAME",
    ),
    "jenkins": _Variables(
        "JENKINS_URL JENKINS_HOME",
        "JOB_NAME BUILD_NUMBER",
        "CHANGE_BRANCH BRANCH_NAME GIT_BRANCH",
        "CHANGE_BRANCH",
    ),
}


def read_ci_job(variables: Mapping[str, str]) -> CiJob:
    """Describe the job. Outside CI, and under a service that is not known, it is empty."""

    def values(names: str) -> list[str]:
        given = (variables.get(name, "").strip() for name in names.split())
        return [each for each in given if each and each.lower() != "false"]

    for service, names in _SERVICES.items():
        if values(names.marker):
            ref = next(iter(values(names.branch)), "")
            is_merge_ref = bool(_MERGE_REF.fullmatch(ref))
            branch = re.sub(r"^(refs/heads/|(refs/remotes/)?origin/)", "", ref)
            return CiJob(
                id="/".join([service, *values(names.id)]),
                branch="" if is_merge_ref else branch,
                is_pull_request=is_merge_ref or bool(values(names.pull_request)),
                environment="".join(values(names.environment)),
            )
    return CiJob()
