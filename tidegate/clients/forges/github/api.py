"""GitHub's REST API: its addresses, its version, paging and rate limits."""

import time
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import httpx

from tidegate.clients.http import HttpService, retry_after
from tidegate.core.errors import SetupError, TidegateError, Unavailable

# The next version, 2026-03-10, no longer says which commit merged a pull request.
HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_PAGE_SIZE = 100
_UNSTATED_WAIT = 60.0


def addresses(url: str) -> tuple[str, str]:
    """Return the site's address and the API's, given either."""
    host = (urlsplit(url).hostname or "").removeprefix("www.")
    if host in ("github.com", "api.github.com") or host.endswith(".ghe.com"):
        host = host.removeprefix("api.")
        return f"https://{host}", f"https://api.{host}"
    site = url.removesuffix("/api/v3")
    return site, f"{site}/api/v3"


@dataclass(frozen=True)
class GitHubService(HttpService):
    """An `HttpService` that follows GitHub's pages and recognises its rate limits."""

    async def pages(self, path: str, **query: str) -> AsyncIterator[Any]:
        """Yield each page's JSON, following the Link header."""
        response = await self.read("GET", path, params={**query, "per_page": _PAGE_SIZE})
        yield self.json(response)
        while following := response.links.get("next", {}).get("url"):
            response = await self.read("GET", self._own_path(following))
            yield self.json(response)

    async def listing(self, path: str, **query: str) -> list[Any]:
        """Return the entries of all pages."""
        return [entry async for page in self.pages(path, **query) for entry in page]

    def failure(
        self, response: httpx.Response, in_doubt: type[Unavailable] = Unavailable
    ) -> TidegateError:
        if (seconds := _rate_limit_wait(response)) is None:
            return super().failure(response, in_doubt)
        return Unavailable(
            "GitHub's rate limit is used up.", f"Try again in {seconds:.0f} s.", retry_after=seconds
        )

    def _expected(self, response: httpx.Response, also: Collection[int]) -> bool:
        return super()._expected(response, also) and _rate_limit_wait(response) is None

    def _own_path(self, link: str) -> str:
        """Return a link's path, refusing any other address: the token goes to this API alone."""
        root, target = f"{httpx.URL(self.url)}/", str(httpx.URL(link))
        if not target.startswith(root):
            raise SetupError(
                f"GitHub at {self.url} says that its next page is at another address.",
                "Set `url` to the address by which the server knows itself.",
            )
        return f"/{target.removeprefix(root)}"


def _rate_limit_wait(response: httpx.Response) -> float | None:
    """Return the seconds to wait if this is a rate limit. Any other 403 is a missing permission."""
    if response.status_code not in (403, 429):
        return None
    if (stated := retry_after(response)) is not None:
        return stated
    reset = response.headers.get("X-RateLimit-Reset", "")
    if response.headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        return max(1.0, int(reset) - _servers_time(response.headers))
    limited = response.status_code == 429 or "rate limit" in response.text.lower()
    return _UNSTATED_WAIT if limited else None


def _servers_time(headers: Mapping[str, str]) -> float:
    try:
        return parsedate_to_datetime(headers.get("Date", "")).timestamp()
    except ValueError:
        return time.time()
