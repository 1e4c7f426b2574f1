"""Keeps a run's work in step with repositories that are added, removed or renamed meanwhile."""

from collections.abc import Iterable

from tidegate.runs.follow_ups import under_name
from tidegate.runs.repo_change import RepoAnalysisSummary, RepoChange
from tidegate.runs.state import RunT


def with_repositories(run: RunT, known: Iterable[str], names: tuple[str, ...]) -> RunT:
    """Make `names` the run's repositories, and set aside any other that it has `known`."""
    work = {each.repository: each for each in run.proposals}
    removed = dict(run.removed_repositories)
    for name in sorted(known):
        if name not in names:
            removed[name] = work.get(name) or removed.get(name)
    return run.replace(
        policy=run.policy.replace(repositories=names),
        proposals=tuple(each for each in run.proposals if each.repository in names),
        removed_repositories=removed,
    )


def set_aside_as(run: RunT, name: str, analysis: RepoAnalysisSummary) -> RepoChange | None:
    """Find the work that was set aside in this same repository, under whichever name."""
    same_id = analysis.basis and analysis.basis.repository_id
    for repo in filter(None, run.removed_repositories.values()):
        basis = repo.latest.basis
        if repo.repository == name or (basis and basis.repository_id == same_id):
            return repo
    return None


def with_work_resumed(run: RunT, repo: RepoChange, name: str) -> RunT:
    """Take up work that was set aside. That of a change's finished phase stays in the record."""
    removed = {old: each for old, each in run.removed_repositories.items() if each is not repo}
    renamed = under_name(repo, name)
    if repo.history[0].branch != run.branch:
        return run.replace(removed_repositories=removed | {name: renamed})
    return run.replace(removed_repositories=removed).with_repo_change(renamed)
