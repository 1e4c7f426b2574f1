"""Keeps our branch up to date under the server's rules, and finds a base that was renamed."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from tidegate.clients.git.process import PushRefused
from tidegate.clients.git.repository import GitRepository
from tidegate.runs.repo_change import PushResult, RepoAnalysisSummary, RepoChange


def push_edits(
    git: GitRepository,
    repo: RepoChange,
    files: Mapping[str, bytes | None],
    message: str,
    when: datetime,
) -> PushResult | None:
    """Make our branch differ from the base by exactly `files`. None if a person has moved it.

    The branch is rebuilt as one commit. Where the server refuses that, a commit is added to it,
    and where that will not do either, a new branch is begun.
    """
    current = git.head(repo.branch)
    if current is None and repo.pull_request:
        return None
    if current and current != repo.head and not git.is_our_commit(current):
        return None
    if current and current == repo.head and not repo.is_behind:
        return PushResult(head=current)
    base = repo.latest.commit
    rebuilt = git.commit(base, files, message, when)
    try:
        return _push(git, repo.branch, rebuilt, current)
    except PushRefused:
        if current is None:
            raise
    # A commit on top would keep what the base has dropped, and bring it back into its history.
    if not repo.lost_its_base:
        has_base = repo.offered and repo.offered.commit == base
        parents = [current] if has_base else [current, base]
        with suppress(PushRefused):
            return _push(
                git, repo.branch, git.commit_like(rebuilt, parents, message, when), current
            )
    pushed = _push(git, repo.next_branch, rebuilt, _our_head(git, repo.next_branch))
    return pushed and pushed.replace(new_branch=repo.next_branch)


def renamed_base(git: GitRepository, seen: RepoAnalysisSummary, *hints: str | None) -> str | None:
    """Find the branch that `seen` was made from under its present name, if that is certain.

    `hints` name branches that it would be now. They count if they carry its history on.
    """
    heads = git.heads()
    if seen.base in heads:
        return seen.base
    for hint in filter(None, hints):
        if hint in heads and git.descends_from(heads[hint], seen.commit):
            return hint
    same = [branch for branch, commit in heads.items() if commit == seen.commit]
    return same[0] if len(same) == 1 else None


def _push(git: GitRepository, branch: str, commit: str, expected: str | None) -> PushResult | None:
    return PushResult(head=commit) if git.push(branch, commit, expected) else None


def _our_head(git: GitRepository, branch: str) -> str | None:
    head = git.head(branch)
    return head if head and git.is_our_commit(head) else None
