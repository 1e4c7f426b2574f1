"""Pull requests and commit statuses on Gitea."""

from base64 import b64encode
from itertools import count
from typing import Any
from urllib.parse import quote

import httpx

from tidegate.clients.http import Service
from tidegate.clients.markers import topic_marker
from tidegate.config.settings import RepositorySettings
from tidegate.errors import SetupError
from tidegate.markdown import to_markdown, without_references
from tidegate.model.forge import ApprovingReview, CommitStatus, PullRequest
from tidegate.model.prose import Prose
from tidegate.plaintext import headline

MAX_TITLE = 250
MAX_BODY = 60_000
MAX_STATUS = 140
_PAGE_SIZE = 50


class Gitea:
    def __init__(self, repository: RepositorySettings, http: httpx.AsyncClient) -> None:
        self._settings = repository
        self._site = repository.url.removesuffix("/api/v1")
        self._path = f"/repos/{repository.name}"
        self._api = Service(
            http,
            "Gitea",
            f"{self._site}/api/v1",
            repository.token,
            lambda: {"Authorization": f"token {repository.token.require('Gitea')}"},
        )

    @property
    def clone_url(self) -> str:
        return f"{self._site}/{self._settings.name}.git"

    def git_authorization(self) -> str:
        login = f"{self._settings.token.require('Gitea')}:x-oauth-basic"
        return f"Basic {b64encode(login.encode()).decode()}"

    async def base_branch(self) -> str:
        return self._settings.branch or str((await self._repository())["default_branch"])

    async def check(self) -> str:
        name = self._settings.name
        repository = await self._repository()
        if repository["empty"]:
            raise SetupError(f"The repository {name} is empty.", "Push the project to it.")
        if repository["archived"] or repository["mirror"]:
            raise SetupError(
                f"The repository {name} is read-only: it is archived or a mirror.",
                "Configure the repository in which the project is developed.",
            )
        if not repository["has_pull_requests"]:
            raise SetupError(
                f"The repository {name} has pull requests turned off.",
                "Turn them on in its settings.",
            )
        if not repository["permissions"]["push"]:
            raise SetupError(
                f"The account of the token in {self._settings.token.source} may not push "
                f"to {name}.",
                "Give it write access to the repository.",
            )
        base = self._settings.branch or repository["default_branch"]
        branch = await self._api.read("GET", f"{self._path}/branches/{quote(base)}", also=(404,))
        if branch.status_code == 404:
            raise SetupError(
                f"The repository {name} has no branch {base!r}.",
                f"Correct `branch`, or leave it out to use {repository['default_branch']!r}.",
            )
        await self._require_scope("write:repository", "/pulls")
        await self._require_scope("write:issue", "/issues/0/comments")
        return f"may push to {name}, open pull requests into {base} and comment on them"

    async def find_pull_requests(self, branch: str, base: str) -> tuple[PullRequest, ...]:
        # This look-up gives only the oldest. It tells how far back the list must be read.
        targets = f"{quote(base, safe='')}/{quote(branch)}"
        response = await self._api.read("GET", f"{self._path}/pulls/{targets}", also=(404,))
        if response.status_code == 404:
            await self._repository()  # a repository that we may not see answers 404 too
            return ()
        oldest = self._api.json(response)
        numbers = {oldest["number"]}
        for page in count(1):
            query = {"state": "all", "base_branch": base, "limit": _PAGE_SIZE, "page": page}
            response = await self._api.read("GET", f"{self._path}/pulls", params=query)
            pulls = self._api.json(response)
            numbers |= {pull["number"] for pull in pulls if _joins(pull, branch, base)}
            if "next" not in response.links or any(p["number"] < oldest["number"] for p in pulls):
                break
        # The list does not say who merged, so each is read by itself.
        return tuple([await self.pull_request(number) for number in sorted(numbers)])

    async def create_pull_request(
        self, branch: str, base: str, title: str, body: Prose
    ) -> PullRequest:
        request = {"head": branch, "base": base, **_description(title, body)}
        response = await self._api.write("POST", f"{self._path}/pulls", json=request, also=(409,))
        if response.is_success:
            return _pull_request(self._api.json(response))
        if existing := await self.find_pull_requests(branch, base):
            return next((pull for pull in existing if pull.state == "open"), existing[-1])
        raise self._api.failure(response)

    async def pull_request(self, number: int) -> PullRequest:
        return _pull_request(await self._pull(number))

    async def approving_reviews(self, number: int) -> tuple[ApprovingReview, ...]:
        reviews: list[Any] = []
        address = f"{self._path}/pulls/{number}/reviews"
        for page in count(1):
            query = {"limit": _PAGE_SIZE, "page": page}
            response = await self._api.read("GET", address, params=query)
            listed = self._api.json(response)
            reviews += listed
            # This list sends no Link header.
            if not listed or len(reviews) >= int(response.headers.get("X-Total-Count", 0)):
                break
        verdicts = {
            review["user"]["login"]: review
            for review in sorted(reviews, key=lambda review: review["id"])
            if review["user"] and review["state"] in ("APPROVED", "REQUEST_CHANGES")
        }
        return tuple(
            ApprovingReview(
                id=review["id"],
                account=login,
                commit=review["commit_id"],
                at=review["submitted_at"],
            )
            for login, review in verdicts.items()
            if review["state"] == "APPROVED" and not (review["stale"] or review["dismissed"])
        )

    async def verified_email(self, account: str) -> str | None:
        """Gitea makes only an activated address primary. A hidden one reads as a no-reply one."""
        address = f"/users/{quote(account, safe='')}"
        # 403: the token lacks read:user. A redirect: the account has been renamed.
        response = await self._api.read("GET", address, also=(307, 403, 404))
        return (self._api.json(response)["email"] or None) if response.is_success else None

    async def ensure_description(self, number: int, title: str, body: Prose) -> None:
        wanted = _description(title, body)
        pull = await self._pull(number)
        if any(pull[field] != text for field, text in wanted.items()):
            await self._api.write("PATCH", f"{self._path}/pulls/{number}", json=wanted)

    async def ensure_closed(self, number: int) -> PullRequest:
        pull = await self.pull_request(number)
        if pull.state != "open":
            return pull
        # 412 says that it was merged or closed meanwhile, or that it depends on an open issue.
        response = await self._api.write(
            "PATCH", f"{self._path}/pulls/{number}", json={"state": "closed"}, also=(412,)
        )
        pull = await self.pull_request(number)
        if pull.state == "open" and not response.is_success:
            raise self._api.failure(response)
        return pull

    async def ensure_comment(self, number: int, topic: str, body: Prose) -> None:
        marker = f"<!-- {topic_marker(topic)} -->"
        text = f"{marker}\n\n{to_markdown(body, MAX_BODY)}".rstrip()
        thread = f"{self._path}/issues/{number}/comments"
        comments = await self._our_comments(thread, marker)
        if not comments:
            created = self._api.json(await self._api.write("POST", thread, json={"body": text}))
            # An overlapping attempt may have posted too. Both keep the oldest.
            comments = await self._our_comments(thread, marker) or [created]
        kept, *copies = comments
        address = f"{self._path}/issues/comments"
        if kept["body"] != text:
            await self._api.write("PATCH", f"{address}/{kept['id']}", json={"body": text})
        for copy in copies:
            await self._api.write("DELETE", f"{address}/{copy['id']}", also=(404,))

    async def ensure_status(self, commit: str, status: CommitStatus) -> None:
        wanted = {
            "context": status.context,
            "description": headline(status.description, MAX_STATUS),
            "target_url": status.url or "",
        }
        address = f"{self._path}/commits/{commit}/status"
        combined = await self._api.read("GET", address, params={"limit": _PAGE_SIZE})
        # Each POST adds a row. What is sent as `state` comes back as `status`.
        shown = (wanted | {"status": status.state}).items()
        if not any(shown <= each.items() for each in self._api.json(combined)["statuses"] or ()):
            request = wanted | {"state": status.state}
            await self._api.write("POST", f"{self._path}/statuses/{commit}", json=request)

    async def _our_comments(self, thread: str, marker: str) -> list[Any]:
        comments = self._api.json(await self._api.read("GET", thread))
        marked = [comment for comment in comments if comment["body"].startswith(marker)]
        if marked:
            # A token without the read:user scope cannot learn its account; the marker must do.
            account = await self._api.read("GET", "/user", also=(403,))
            if account.is_success:
                ours = self._api.json(account)["id"]
                marked = [comment for comment in marked if comment["user"]["id"] == ours]
        return sorted(marked, key=lambda comment: comment["id"])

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
                f"Gitea at {self._site} has no repository {self._settings.name} that the token "
                f"in {self._settings.token.source} may see.",
                "Check `url` and `name`, and give the token's account write access.",
            )
        return self._api.json(response)

    async def _require_scope(self, scope: str, path: str) -> None:
        """Gitea checks the scope before the body, so an empty request tests it harmlessly."""
        response = await self._api.read("POST", self._path + path, json={}, also=(403, 404, 422))
        if response.status_code == 403:
            raise SetupError(
                f"The token in {self._settings.token.source} lacks the scope {scope}.",
                "Create one with write:repository, write:issue and read:user.",
            )


def _description(title: str, body: Prose) -> dict[str, str]:
    return {
        "title": headline(without_references(title), MAX_TITLE),
        "body": to_markdown(body, MAX_BODY),
    }


def _joins(pull: Any, branch: str, base: str) -> bool:
    # `label` keeps the branch's name after it is deleted; `ref` does not.
    source, target = pull["head"], pull["base"]
    from_fork = source["repo_id"] != target["repo_id"]
    return not from_fork and (source["label"], target["label"]) == (branch, base)


def _pull_request(pull: Any) -> PullRequest:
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
