"""Tells a drift run what a person has chosen for its dropped columns."""

import uuid
from collections.abc import Mapping, Sequence

from starter.client.runs import RunClient
from starter.client.senders import Sender
from starter.client.signals import refusal_of, tell, watch
from tidegate.core.changes import Change
from tidegate.core.errors import BadInput
from tidegate.drift.burst import BurstRun
from tidegate.drift.choices import dropped_columns
from tidegate.drift.rules import DriftRun
from tidegate.patching.fills import parse_fills
from tidegate.runs.approval import find_judged
from tidegate.runs.messages import Message
from tidegate.runs.state import Run, State

_PLAN_SECONDS, _VERDICT_SECONDS = 60, 10


def parse_choices(
    fills: Sequence[str], removals: Sequence[str], changes: Sequence[Change]
) -> dict[str, str]:
    """Read --fill and --remove: for each column its SQL, which is empty for a removal."""
    choices = parse_fills(fills, changes)
    for column in (each.strip().lower() for each in removals):
        if column not in dropped_columns(changes):
            raise BadInput(
                f"--remove names {column[:80]!r}, which is not dropped.", "Name it in --drop too."
            )
        if choices.setdefault(column, ""):
            raise BadInput(f"{column} is to be both filled and removed.", "Keep one of them.")
    return choices


async def send_choices(
    client: RunClient,
    run_id: str,
    choices: Mapping[str, str],
    sender: Sender,
    *,
    table: str,
    wait: bool,
) -> tuple[list[str], bool]:
    """Returns the run's refusals, and whether it has judged all. `wait` lets it plan for them."""
    refusals, is_judged = [], True
    for column, fill in choices.items():
        if (run := await client.find(run_id, or_outline=True)) is None:
            return [f"The run {run_id} has ended."], True
        named = f"{table}.{column}" if isinstance(run, BurstRun) else column
        message = Message(principal=sender.urn, finding=named, fill=fill)
        refusal, was_judged = await _send(client, run_id, message, sender, wait=wait)
        refusals += [refusal] if refusal else []
        is_judged = is_judged and was_judged
    if wait and is_judged and len(refusals) < len(choices):
        await watch(client, run_id, _has_caught_up, _PLAN_SECONDS)
    return refusals, is_judged


async def _send(
    client: RunClient, run_id: str, message: Message, sender: Sender, *, wait: bool
) -> tuple[str | None, bool]:
    message = message.replace(id=uuid.uuid4().hex)
    run, verdict = await tell(client, run_id, "choose", message, sender.proof)
    if verdict is None:
        seconds = _PLAN_SECONDS if wait else _VERDICT_SECONDS
        run = await watch(client, run_id, lambda e: find_judged(e, message) or e.trouble, seconds)
        verdict = find_judged(run, message)
    return refusal_of(run, verdict), verdict is not None or run.state.is_end


def _has_caught_up(run: Run) -> bool:
    is_behind = isinstance(run, DriftRun) and run.is_unanalyzed
    return bool(run.any_trouble) or (run.state == State.WAITING and not is_behind)
