"""Asks where branches stand with one request of git's own protocol, and no git process.

That is all that most polls need. It lists only the branches asked for, and no API's rate limit
counts it. See gitprotocol-v2(5), ls-refs.
"""

import asyncio
import re
from collections.abc import Collection, Iterator

import httpx

from tidegate.clients.forges.forge import Forge
from tidegate.clients.http import DEADLINE_SECONDS
from tidegate.clients.tally import count

_HEADERS = {
    "Git-Protocol": "version=2",
    "Content-Type": "application/x-git-upload-pack-request",
    "Accept": "application/x-git-upload-pack-result",
}
_FLUSH, _DELIMITER = b"0000", b"0001"
_HEAD = re.compile(rb"([0-9a-f]{40}) refs/heads/(\S+)\n?")


async def read_heads(
    http: httpx.AsyncClient, forge: Forge, branches: Collection[str]
) -> dict[str, str] | None:
    """The commit of each branch that exists. None unless the answer is whole: then ask git."""
    headers = _HEADERS | {"Authorization": await asyncio.to_thread(forge.git_authorization)}
    prefixes = b"".join(_packet(f"ref-prefix refs/heads/{branch}") for branch in branches)
    request = _packet("command=ls-refs") + _DELIMITER + prefixes + _FLUSH
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            url = f"{forge.clone_url}/git-upload-pack"
            response = await http.post(url, content=request, headers=headers)
        heads = dict(_heads(response.raise_for_status().content))
    except (httpx.HTTPError, TimeoutError, ValueError):
        return None  # not counted: a forge that only git can talk to is not failing
    count("git", "ok")
    return {branch: commit for branch, commit in heads.items() if branch in branches}


def _packet(line: str) -> bytes:
    data = f"{line}\n".encode()
    return b"%04x%b" % (len(data) + 4, data)


def _heads(answer: bytes) -> Iterator[tuple[str, str]]:
    """An answer that was cut short must not read as a branch that is gone."""
    start = 0
    while answer[start : start + 5] != _FLUSH:
        end = start + int(answer[start : start + 4], 16)
        if not (head := _HEAD.fullmatch(answer, start + 4, end)):
            raise ValueError("not a list of branches")
        yield head[2].decode(), head[1].decode()
        start = end
