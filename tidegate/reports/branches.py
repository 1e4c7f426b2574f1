"""Says where a pull request holds, or has merged, something other than our edits."""

from tidegate.core.wording import count, listed
from tidegate.runs.repo_change import RepoChange
from tidegate.runs.state import Run


def branch_warnings(run: Run) -> list[str]:
    """What to know before approving or merging. It needs only the run's state."""
    return [said for repo, _ in run.pull_requests if (said := branch_warning(repo))]


def branch_warning(repo: RepoChange) -> str | None:
    """Say how one pull request differs from our edits, if it does."""
    if not repo.may_differ:
        return None
    read = repo.current_contents
    unnamed = ["A person"] if repo.has_others_commits else []
    if who := listed(read.authors if read else unnamed):
        opening = f"{who} committed to {repo.label}{' before it was merged' * repo.is_merged}"
    else:
        verb = "was merged with" if repo.is_merged else "holds"
        opening = f"{repo.label} {verb} code that differs from tidegate's edits"
    if read is None:
        return f"{opening}. tidegate has not read the result, so do not take it as proved."
    parts = []
    if read.other_files:
        parts.append(f"The changes to {count(read.other_files, 'file')} are not proved or checked.")
    if read.missing:
        parts.append(f"tidegate's edits to {count(read.missing, 'file')} were left out.")
    advice = "" if repo.is_merged else " Read the edits before you approve or merge."
    return f"{opening}. {' '.join(parts)}{advice}"
