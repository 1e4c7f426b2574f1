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
        """The value of the Authorization header that git must send."""

    async def base_branch(self) -> str:
        """The configured branch, or else the repository's default one."""

    async def check(self) -> str:
        """Says what works, or raises SetupError with the remedy. Changes nothing."""

    async def find_pull_requests(self, branch: str, base: str) -> tuple[PullRequest, ...]:
        """All from `branch` into `base`, in any state, oldest first, even if the branch is gone."""

    async def create_pull_request(
        self, branch: str, base: str, title: str, body: Prose
    ) -> PullRequest:
        """Sends one request, and returns the open pull request if the forge already has one.

        Overlapping calls, or a call after the first was closed, make a second one: find first.
        """

    async def pull_request(self, number: int) -> PullRequest: ...

    async def approving_reviews(self, number: int) -> tuple[ApprovingReview, ...]:
        """Each person's last verdict, if it approves and is neither dismissed nor stale."""

    async def verified_email(self, account: str) -> str | None:
        """The account's address, if the forge shows one that it has verified."""

    async def ensure_description(self, number: int, title: str, body: Prose) -> None: ...

    async def ensure_closed(self, number: int) -> PullRequest:
        """A pull request that was merged first comes back as merged."""

    async def ensure_comment(self, number: int, topic: str, body: Prose) -> None:
        """Leaves one comment of ours on `topic`, which says `body`."""

    async def ensure_status(self, commit: str, status: CommitStatus) -> None:
        """Makes `status` the commit's latest under its context."""


def forge_for(repository: RepositorySettings, http: httpx.AsyncClient) -> Forge:
    match repository.forge:
        case "gitea":
            return Gitea(repository, http)
        case "github":
            return GitHub(repository, http)
