"""Decides when a repository gets another pull request, and when people have had the last word."""

from tidegate.runs.repo_change import RepoChange

_MOST_MERGES, _MOST_EQUAL_MERGES = 3, 2
"""For one and the same schema change. A revert can be an accident; a second one is an answer."""


def needs_another_pull_request(repo: RepoChange, *, after_merge: bool) -> bool:
    """Whether the base needs edits that the present pull request can no longer bring.

    `after_merge` says whether this kind of run follows a merged pull request up.
    """
    if repo.is_closed:
        return repo.closed_because is not None and repo.latest.files_to_patch > 0
    if not (after_merge and repo.landed and repo.latest.offer):
        return False
    return not (keeps_being_undone(repo) or _was_left_out(repo))


def keeps_being_undone(repo: RepoChange) -> bool:
    """Whether this repair has been merged so often that offering it again would be a fight."""
    merged = [each for each in repo.history if each.is_merged and _is_for_same_changes(each, repo)]
    equal = sum(1 for each in merged if each.offered and each.offered.offer == repo.latest.offer)
    return len(merged) >= _MOST_MERGES or equal >= _MOST_EQUAL_MERGES


def begun_again(repo: RepoChange, *, approved: bool) -> RepoChange:
    """Start on a new branch, and keep the present pull request in the record."""
    past = repo.replace(earlier=(), merged_unapproved=repo.is_merged and not approved)
    return RepoChange(
        repository=repo.repository,
        branch=repo.next_branch,
        latest=repo.latest,
        earlier=(*repo.earlier, past),
        first_name=repo.first_name,
        archived=repo.archived,
    )


def under_name(repo: RepoChange, name: str) -> RepoChange:
    """Carry the work in a repository over to the name under which it is configured now."""
    earlier = tuple(each.replace(repository=name) for each in repo.earlier)
    first_name = None if repo.identity == name else repo.identity
    return repo.replace(repository=name, earlier=earlier, first_name=first_name)


def _was_left_out(repo: RepoChange) -> bool:
    """Whether what is broken is what a person chose not to merge."""
    pull, offered = repo.pull_request, repo.offered
    if not (pull and offered) or repo.landed == "unchanged" or pull.head in (None, repo.head):
        return False
    reverted = repo.latest.offer == offered.offer and repo.latest.commit != pull.merge_commit
    return _is_for_same_changes(repo, repo) and not (repo.was_repaired or reverted)


def _is_for_same_changes(past: RepoChange, now: RepoChange) -> bool:
    before, basis = past.offered and past.offered.basis, now.latest.basis
    return not (before and basis) or before.changes == basis.changes
