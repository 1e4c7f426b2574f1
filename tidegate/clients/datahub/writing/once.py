"""Applies an edit to an aspect exactly once, by compare-and-set and a ledger."""

import asyncio
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tidegate.clients.datahub import ABSENT, DataHubClient
from tidegate.core.errors import Conflict, Unavailable

if TYPE_CHECKING:
    from tidegate.store.coordination import Ledger

Json = dict[str, Any]
AspectEdit = Callable[[Json | None], Json | None]
"""Gives an aspect's new value from its present one (None if absent), or None to leave it."""

_ROUNDS = 8


async def ensure_aspect(
    client: DataHubClient, ledger: "Ledger", key: str, urn: str, aspect: str, edit: AspectEdit
) -> None:
    """Apply `edit` once for `key`, even beside or long after another attempt with that key.

    The version that a write expects is noted first. Whoever finds the note can read the next
    version and see whether the write landed, also if a person has undone it since.
    """
    for round_ in range(_ROUNDS):
        intent = await asyncio.to_thread(ledger.get, key)
        if intent and intent.done:
            return
        current = await client.read(urn, aspect)
        version = current.version if current else ABSENT
        wanted = edit(current.value if current else None)
        if wanted is None:
            break
        if intent and intent.version != version:
            successor = await client.read(urn, aspect, version=max(intent.version, 0) + 1)
            if successor and edit(successor.value) is None:  # an earlier attempt landed
                break
        if not await asyncio.to_thread(ledger.intend, key, version, replacing=intent):
            continue
        try:
            await client.write(urn, aspect, wanted, if_version=version)
            break
        except Conflict:
            await asyncio.sleep(random.uniform(0, 0.05 * round_))
    else:
        raise Unavailable(f"Other writers keep changing {aspect} of {urn}.", "Try again.")
    await asyncio.to_thread(ledger.finish, key)


async def edit_aspect(client: DataHubClient, urn: str, aspect: str, edit: AspectEdit) -> bool:
    """Apply an edit outside any run, and return whether it wrote. May raise Conflict."""
    current = await client.read(urn, aspect)
    if (wanted := edit(current.value if current else None)) is None:
        return False
    await client.write(urn, aspect, wanted, if_version=current.version if current else ABSENT)
    return True
