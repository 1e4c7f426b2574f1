"""What a person does in Gitea and tidegate never does: create repositories, push and merge."""

import time
from dataclasses import dataclass
from typing import Any

import httpx

from devstack.gitea import BOT, PERSON
from tidegate.core.errors import Refused, Unavailable

_MERGE_SECONDS = 20.0


@dataclass(frozen=True)
class GiteaUser:
    """A client of Gitea's API, signed in as the person."""

    url: str
    token: str

    def call(
        self, method: str, path: str, *, also: tuple[int, ...] = (), **request: Any
    ) -> httpx.Response:
        """One request below /api/v1. Returns a 2xx or a status in `also`."""
        try:
            response = httpx.request(
                method,
                f"{self.url}/api/v1{path}",
                headers={"Authorization": f"token {self.token}"},
                timeout=60,
                trust_env=False,
                verify=False,  # plain HTTP on loopback; see processes.status_of
                **request,
            )
        except httpx.TransportError as error:
            raise Unavailable(
                f"Gitea does not answer at {self.url}.", "Start it with `tidegate dev up`."
            ) from error
        if response.is_success or response.status_code in also:
            return response
        raise Refused(
            f"Gitea answered {response.status_code} to {method} {path}: {response.text[:300]}"
        )

    def ensure_repository(self, name: str, *, private: bool = False, branch: str = "main") -> str:
        """Create the person's repository, let the bot write to it, and return its full name."""
        wanted = {"name": name, "private": private, "default_branch": branch}
        self.call("POST", "/user/repos", json=wanted, also=(409,))
        repository = f"{PERSON}/{name}"
        self.call("PUT", f"/repos/{repository}/collaborators/{BOT}", json={"permission": "write"})
        return repository

    def merge(
        self, repository: str, number: int, style: str = "merge", *, delete_branch: bool = False
    ) -> str:
        """Merges a pull request and returns the commit that it landed as."""
        path = f"/repos/{repository}/pulls/{number}"
        order = {"Do": style, "delete_branch_after_merge": delete_branch}
        deadline = time.monotonic() + _MERGE_SECONDS
        while True:
            # 405 is the answer while Gitea still checks the branch, but also to a real conflict.
            # 404 is the answer once the pull request is closed.
            answer = self.call("POST", f"{path}/merge", json=order, also=(404, 405))
            pull_request = self.call("GET", path).json()
            if pull_request["merged"]:
                return str(pull_request["merge_commit_sha"])
            if pull_request["state"] == "closed" or time.monotonic() > deadline:
                why = answer.json()["message"] if answer.content else "it is closed"
                raise Refused(
                    f"Gitea does not merge {repository}#{number} ({why}).",
                    "Check that it is open and free of conflicts.",
                )
            time.sleep(0.25)
