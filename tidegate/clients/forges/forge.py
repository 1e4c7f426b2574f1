"""What tidegate asks of a host of repositories. Commits and branches go through git itself."""

from typing import Protocol

import httpx

from tidegate.clients.forges.gitea import Gitea
from tidegate.clients.forges.github import GitHub
from tidegate.config.settings import RepositorySettings
from tidegate.core.prose import Prose
from tidegate.runs.forge import ApprovingReview, CommitStatus, PullRequest


class Forge(Protocol):
    """One repository on a forge. Titles and bodies are cut to the forge's limits."""

    @property
    def clone_url(self) -> str:
        """The address for git, without credentials."""

    def git_authorization(self) -> str:
        """Return the value of the Authorization header that git must send."""

    async def base_branch(self) -> str:
        """Return the configured branch, or else the repository's default one."""

    async def check(self) -> str:
        """Say what works, or raise SetupError with the remedy. Changes nothing."""

    async def find_pull_requests(self, branch: str, base: str) -> tuple[PullRequest, ...]:
        """Return all from `branch` into `base`, in any state, oldest first.

        They are found even if the branch is gone.
        """

    async def create_pull_request(
        self, branch: str, base: str, title: str, body: Prose
    ) -> PullRequest:
        """Open a pull request with one request, or return the one that is already open.

        Overlapping calls, or a call after the first was closed, make a second one: find first.
        """

    async def pull_request(self, number: int) -> PullRequest:
        """Read a pull request's current state."""

    async def approving_reviews(self, number: int) -> tuple[ApprovingReview, ...]:
        """Return each person's last review, if it approves and is not dismissed or stale."""

    async def verified_email(self, account: str) -> str | None:
        """Return the account's address, if the forge shows one that it has verified."""

    async def ensure_description(self, number: int, title: str, body: Prose) -> None:
        """Set the title and the body, if they differ."""

    async def ensure_closed(self, number: int) -> PullRequest:
        """Close a pull request. One that was merged first comes back as merged."""

    async def ensure_comment(self, number: int, topic: str, body: Prose) -> None:
        """Leave exactly one comment of ours on `topic`, which says `body`."""

    async def ensure_status(self, commit: str, status: CommitStatus) -> None:
        """Make `status` the commit's latest under its context."""


def forge_for(repository: RepositorySettings, http: httpx.AsyncClient) -> Forge:
    """Return the client for the repository's kind of forge."""
    match repository.forge:
        case "gitea":
            return Gitea(repository, http)
        case "github":
            return GitHub(repository, http)
