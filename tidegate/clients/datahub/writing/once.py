"""Compare-and-set with a ledger: one change to one aspect lands once."""

import asyncio
import random
from collections.abc import Callable
from typing import Any

from tidegate.clients.datahub import ABSENT, DataHubClient
from tidegate.core.errors import Conflict, Unavailable
from tidegate.store.coordination import Intent, Ledger

Json = dict[str, Any]
AspectEdit = Callable[[Json | None], Json | None]
"""From an aspect's value (None if absent) to its new value, or to None if the goal holds."""

_ROUNDS = 8


async def ensure_aspect(
    client: DataHubClient, ledger: Ledger, key: str, urn: str, aspect: str, edit: AspectEdit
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
        if wanted is None or await _landed(client, urn, aspect, edit, intent, version):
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
    """One round with no ledger, outside any run. False if the goal held; may raise Conflict."""
    current = await client.read(urn, aspect)
    if (wanted := edit(current.value if current else None)) is None:
        return False
    await client.write(urn, aspect, wanted, if_version=current.version if current else ABSENT)
    return True


async def _landed(
    client: DataHubClient,
    urn: str,
    aspect: str,
    edit: AspectEdit,
    intent: Intent | None,
    latest_version: int,
) -> bool:
    if intent is None or intent.version == latest_version:
        return False
    successor = await client.read(urn, aspect, version=max(intent.version, 0) + 1)
    return successor is not None and edit(successor.value) is None
