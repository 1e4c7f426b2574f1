"""What tidegate asks of a forge, and the part of that which Gitea's API and GitHub's share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from tidegate.clients.comment_markers import is_marker, late_copies, topic_marker
from tidegate.clients.http import HttpService
from tidegate.config.settings import RepositorySettings
from tidegate.core.errors import SetupError
from tidegate.core.markdown import to_markdown, without_references
from tidegate.core.prose import Prose
from tidegate.core.wording import headline
from tidegate.runs.forge import ApprovingReview, CommitStatus, PullRequest

MAX_TITLE = 250
MAX_BODY = 60_000  # GitHub refuses more than 65,536 characters
MAX_STATUS = 140


class RepositoryFacts(NamedTuple):
    """What the forge says of a repository just now."""

    id: int
    default_branch: str
    archived: bool


class Forge(ABC):
    """One repository on a forge. Titles and bodies are cut to the forge's limits.

    Commits and branches go through git itself. A repository that was renamed or transferred is
    followed, for as long as the forge redirects its configured name.
    """

    _DUPLICATE: int
    """The status that refuses a second pull request for the same branches."""
    _UNCLOSABLE: int
    """The status that refuses to close a pull request, as when it was merged meanwhile."""

    def __init__(self, repository: RepositorySettings, site: str, api: HttpService) -> None:
        self._settings = repository
        self._site = site
        self._api = replace(api, follows_moves=True)
        self._path = f"/repos/{repository.name}"

    @property
    def clone_url(self) -> str:
        """The address for git, without credentials."""
        return f"{self._site}/{self._settings.name}.git"

    async def base_branch(self) -> str:
        """Return the configured branch, or else the repository's default one."""
        return self._settings.branch or (await self.facts()).default_branch

    async def facts(self) -> RepositoryFacts:
        """Read the repository's id, its default branch, and whether it is archived."""
        found = await self._repository()
        return RepositoryFacts(found["id"], found["default_branch"], found["archived"])

    @abstractmethod
    def git_authorization(self) -> str:
        """Return the value of the Authorization header that git must send."""

    @abstractmethod
    async def check(self) -> str:
        """Say what works, or raise SetupError with the remedy. Changes nothing."""

    async def find_pull_requests(self, branch: str, base: str) -> tuple[PullRequest, ...]:
        """Return all from `branch` into `base`, in any state, oldest first.

        They are found even if the branch is gone.
        """
        # A list does not say who merged, so each is read by itself.
        numbers = sorted(await self._pull_numbers(branch, base))
        return tuple([await self.pull_request(number) for number in numbers])

    @abstractmethod
    async def approving_reviews(self, number: int) -> tuple[ApprovingReview, ...]:
        """Return each person's last review, if it approves and is not dismissed."""

    async def verified_email(self, account: str) -> str | None:
        """Return the account's address, if the forge is known to have verified it."""
        return None

    @abstractmethod
    async def ensure_status(self, commit: str, status: CommitStatus) -> None:
        """Make `status` the commit's latest under its context."""

    async def create_pull_request(
        self, branch: str, base: str, title: str, body: Prose
    ) -> PullRequest:
        """Open a pull request with one request, or return the one that is already open.

        Overlapping calls, or a call after the first was closed, make a second one: find first.
        """
        request = {"head": branch, "base": base, **_description(title, body)}
        address = f"{self._path}/pulls"
        response = await self._api.write("POST", address, json=request, also=(self._DUPLICATE,))
        if response.is_success:
            return _pull_request(self._api.json(response))
        if self._is_duplicate(response) and (found := await self.find_pull_requests(branch, base)):
            return next((pull for pull in found if pull.state == "open"), found[-1])
        raise self._api.failure(response)

    async def pull_request(self, number: int) -> PullRequest:
        return _pull_request(await self._pull(number))

    async def pull_request_and_base(self, number: int) -> tuple[PullRequest, str] | None:
        """Return a pull request and the branch that it goes to, or None if it was deleted."""
        response = await self._api.read("GET", f"{self._path}/pulls/{number}", also=(404,))
        if response.status_code == 404:
            # The list is missing too if it is the repository, or its pull requests, that we lack.
            await self._repository()
            await self._api.read("GET", f"{self._path}/pulls", params={"limit": 1, "per_page": 1})
            return None
        pull = self._api.json(response)
        return _pull_request(pull), pull["base"]["ref"]

    async def retarget(self, number: int, base: str) -> None:
        """Point a pull request at another base branch."""
        await self._api.write("PATCH", f"{self._path}/pulls/{number}", json={"base": base})

    async def ensure_description(self, number: int, title: str, body: Prose) -> None:
        """Set the title and the body, if they differ."""
        wanted = _description(title, body)
        pull = await self._pull(number)
        if any((pull[field] or "") != text for field, text in wanted.items()):
            await self._api.write("PATCH", f"{self._path}/pulls/{number}", json=wanted)

    async def ensure_closed(self, number: int) -> PullRequest:
        """Close a pull request. One that was merged first comes back as merged."""
        pull = await self.pull_request(number)
        if pull.state != "open":
            return pull
        address = f"{self._path}/pulls/{number}"
        response = await self._api.write(
            "PATCH", address, json={"state": "closed"}, also=(self._UNCLOSABLE,)
        )
        pull = await self.pull_request(number)
        if pull.state == "open" and not response.is_success:
            raise self._api.failure(response)
        return pull

    async def ensure_comment(self, number: int, topic: str, body: Prose) -> None:
        """Leave one comment of ours on `topic`, and delete late copies on every topic."""
        marker = topic_marker(topic)
        text = f"<!-- {marker} -->\n\n{to_markdown(body, MAX_BODY)}".rstrip()
        thread, address = f"{self._path}/issues/{number}/comments", f"{self._path}/issues/comments"
        comments = await self._our_comments(thread)
        kept = next((each for each in comments if _marker_of(each) == marker), None)
        if kept is None:
            await self._api.write("POST", thread, json={"body": text})
            # An overlapping attempt may have posted too. Both keep the oldest.
            comments = await self._our_comments(thread)
        elif kept["body"] != text:
            await self._api.write("PATCH", f"{address}/{kept['id']}", json={"body": text})
        for copy in late_copies(comments, _marker_of):
            await self._api.write("DELETE", f"{address}/{copy['id']}", also=(404,))

    def _is_duplicate(self, refusal: httpx.Response) -> bool:
        return refusal.status_code == self._DUPLICATE

    @abstractmethod
    async def _pull_numbers(self, branch: str, base: str) -> set[int]: ...

    @abstractmethod
    async def _comments(self, thread: str) -> list[Any]: ...

    @abstractmethod
    async def _written_by_us(self, comments: list[Any]) -> list[Any]: ...

    async def _our_comments(self, thread: str) -> list[Any]:
        marked = [each for each in await self._comments(thread) if is_marker(_marker_of(each))]
        ours = await self._written_by_us(marked) if marked else []
        return sorted(ours, key=lambda comment: comment["id"])

    async def _pull(self, number: int) -> Any:
        response = await self._api.read("GET", f"{self._path}/pulls/{number}", also=(404,))
        if response.status_code == 404:
            await self._repository()
            raise self._api.failure(response)
        return self._api.json(response)

    async def _repository(self) -> Any:
        response = await self._api.read("GET", self._path, also=(404,))
        if response.status_code == 404:
            raise SetupError(
                f"{self._api.name} at {self._site} has no repository {self._settings.name} that "
                f"the token in {self._api.token.source} may see.",
                "Check `url` and `name`, and give the token's account write access. "
                "If the repository is gone for good, take it out of [[repositories]].",
            )
        return self._api.json(response)

    async def _existing_base(self, repository: Any) -> str:
        default = repository["default_branch"]
        base = self._settings.branch or str(default)
        branch = await self._api.read("GET", f"{self._path}/branches/{quote(base)}", also=(404,))
        if branch.status_code == 404:
            raise SetupError(
                f"The repository {self._settings.name} has no branch {base!r}.",
                f"Correct `branch`, or leave it out to use {default!r}.",
            )
        return base

    def _require_writable(self, *, empty: bool, read_only: bool, takes_pulls: bool) -> None:
        name = self._settings.name
        if empty:
            raise SetupError(f"The repository {name} is empty.", "Push the project to it.")
        if read_only:
            raise SetupError(
                f"The repository {name} is read-only: it is archived or a mirror.",
                "Unarchive it, or configure the one in which the project is developed instead.",
            )
        if not takes_pulls:
            raise SetupError(
                f"The repository {name} has pull requests turned off.",
                "Turn them on in its settings.",
            )


def current_approvals(
    reviews: Iterable[Any], withdrawing: Container[str]
) -> tuple[ApprovingReview, ...]:
    """Return each person's approval, unless a later review of theirs is `withdrawing`."""
    verdicts = {
        review["user"]["login"]: review
        for review in sorted(reviews, key=lambda review: review["id"])
        if review["user"] and (review["state"] == "APPROVED" or review["state"] in withdrawing)
    }
    return tuple(
        ApprovingReview(
            id=review["id"], account=login, commit=review["commit_id"], at=review["submitted_at"]
        )
        for login, review in verdicts.items()
        # GitHub names no commit once it is gone. Only Gitea has the flag.
        if review["state"] == "APPROVED" and review["commit_id"] and not review.get("dismissed")
    )


def _marker_of(comment: Any) -> str:
    hidden = re.match(r"<!-- (\S+) -->", comment["body"])
    return hidden[1] if hidden else ""


def _description(title: str, body: Prose) -> dict[str, str]:
    return {
        "title": headline(without_references(title), MAX_TITLE),
        "body": to_markdown(body, MAX_BODY),
    }


def _pull_request(pull: Any) -> PullRequest:
    # Until the merge, GitHub's `merge_commit_sha` is a trial merge that is on no branch.
    if not pull["merged"]:
        return PullRequest(number=pull["number"], url=pull["html_url"], state=pull["state"])
    return PullRequest(
        number=pull["number"],
        url=pull["html_url"],
        state="merged",
        head=pull["head"]["sha"] or None,
        merge_commit=pull["merge_commit_sha"],
        merged_by=(pull["merged_by"] or {}).get("login"),
        merged_at=pull["merged_at"],
    )
