"""One comment on a pull request, kept up to date. GitHub and Gitea share these routes."""

from collections.abc import Iterator
from typing import Any

import httpx

from tidegate.core.errors import Refused, SetupError, Unavailable


class PullComment:
    """Our comment on one pull request, which is known by the `marker` that opens it.

    `http` carries the API's address and the token.
    """

    def __init__(self, http: httpx.Client, repository: str, number: int, marker: str) -> None:
        self._http, self._marker = http, marker
        self._issues = f"/repos/{repository}/issues"
        self._comments = f"{self._issues}/{number}/comments"

    def ensure(self, text: str, *, create: bool) -> None:
        """Make our comment say `text`. Without `create`, only an existing one is updated."""
        body = f"{self._marker}\n{text.strip()}"
        ours = self._ours()
        if not ours and create:
            self._call("POST", self._comments, json={"body": body})
        elif ours and ours[0]["body"] != body:
            self._call("PATCH", f"{self._issues}/comments/{ours[0]['id']}", json={"body": body})
        for comment in ours[1:]:  # left by two runs at once
            self._call("DELETE", f"{self._issues}/comments/{comment['id']}")

    def _ours(self) -> list[dict[str, Any]]:
        marked = [each for each in self._all() if each["body"].startswith(self._marker)]
        if not marked:
            return []
        try:
            login = self._call("GET", "/user").json()["login"]
        except SetupError:  # a workflow's own token is no user, and writes as a bot
            return [each for each in marked if each["user"].get("type") == "Bot"]
        return [each for each in marked if each["user"]["login"] == login]

    def _all(self) -> Iterator[dict[str, Any]]:
        page, more = 1, True
        while more:
            response = self._call("GET", self._comments, params={"per_page": 100, "page": page})
            yield from response.json()
            page, more = page + 1, "next" in response.links

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx.HTTPError as error:
            raise Unavailable(f"The forge did not answer ({type(error).__name__}).") from None
        cause = f"The forge answered {method} {path} with {response.status_code}."
        if response.status_code in (401, 403, 404):
            remedy = "The token needs `pull-requests: write`, which a fork's never has."
            raise SetupError(cause, remedy)
        if not response.is_success:
            raise (Unavailable if response.is_server_error else Refused)(cause)
        return response
