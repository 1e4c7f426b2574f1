"""Asks the optional language model for text. On any fault, the caller keeps its own template."""

import asyncio
import json
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

import httpx
import structlog

from tidegate.clients.request_counts import counted
from tidegate.config.integrations import ModelSettings
from tidegate.core.errors import Refused, TidegateError, Unavailable
from tidegate.core.value import Value, digest_of
from tidegate.runs.advice import prompts, vetting
from tidegate.runs.decisions.model import Advisory, Decision
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run
from tidegate.store import Store

MOST_DRAFTS = 10
Shown = TypeVar("Shown", bound=prompts.ModelInput)
MAX_REPLY_BYTES = 256 * 1024


async def ask_for_rationale(
    settings: ModelSettings | None, store: Store, decision: Decision, plan: Plan | None
) -> Advisory | None:
    """Ask the model to word a decision's rationale. All attempts get the first one's result.

    Only the store's failure is raised: an attempt that went on without it could write other bytes.
    """
    if settings is None:
        return None
    shown = prompts.decision_input(decision, plan)
    text = await _ask(settings, prompts.RATIONALE, shown, vetting.objection_to_rationale)
    advisory = Advisory(text=" ".join(text.split()), model=settings.name) if text else None
    subject = digest_of(["rationale", decision.run_id, decision.decided_at, shown])
    return await asyncio.to_thread(_keep_first, store, subject, advisory)


async def ask_for_tests(
    settings: ModelSettings | None, run: Run, consumers: Sequence[str]
) -> dict[str, str]:
    """Ask for a test of each of the first consumers. Returns, by URN, those that pass vetting."""
    if settings is None:
        return {}
    urns = list(dict.fromkeys(consumers))[:MOST_DRAFTS]
    gaps = (prompts.draft_input(run, urn) for urn in urns)
    drafts = await asyncio.gather(
        *(_ask(settings, prompts.TEST, gap, vetting.objection_to_draft) for gap in gaps)
    )
    return {urn: draft for urn, draft in zip(urns, drafts, strict=True) if draft}


async def complete(settings: ModelSettings, instructions: str, question: str) -> str:
    """Ask once, and return the answer. Errors quote none of it, since nobody has vetted it."""
    # No temperature or token limit: endpoints disagree on their names, and some refuse them.
    request = {
        "model": settings.name,
        "messages": [
            {"role": "system", "content": instructions},
            {"role": "user", "content": question},
        ],
    }
    seconds = settings.timeout.total_seconds()
    with counted("model"):
        try:
            async with asyncio.timeout(seconds):
                return _text_of(await _post(settings, request))
        except TimeoutError:
            raise Unavailable(f"The model did not answer within {seconds:g} s.") from None
        except httpx.RequestError as error:
            raise Unavailable(f"The model cannot be reached at {settings.url}.") from error


class _FirstAnswer(Value):
    format_version: int = 1
    advisory: Advisory | None


async def _ask(
    settings: ModelSettings,
    task: str,
    shown: Shown,
    objection_to: Callable[[str, Shown], str | None],
) -> str | None:
    try:
        answer = await complete(settings, task, shown.model_dump_json(exclude_none=True))
        text = vetting.unfenced(answer)
        objection = objection_to(text, shown)
    except Exception as error:  # no answer, however odd, may fail a run
        objection = str(error) if isinstance(error, TidegateError) else type(error).__name__
    if objection:
        # On stderr, because a command keeps stdout for its answer and sets up no logs.
        log = structlog.wrap_logger(structlog.PrintLogger(sys.stderr))
        log.warning("advice_dropped", reason=objection)
        return None
    return text


def _keep_first(store: Store, subject: str, advisory: Advisory | None) -> Advisory | None:
    first = store.claims.claim(subject, store.blobs.put(_FirstAnswer(advisory=advisory)))
    return store.blobs.get(first, _FirstAnswer).advisory


async def _post(settings: ModelSettings, request: object) -> bytes:
    # Uncompressed, so that the limit holds for what is in memory.
    headers = {"User-Agent": "tidegate", "Accept-Encoding": "identity"}
    if token := settings.token.read():
        headers["Authorization"] = f"Bearer {token}"
    async with (
        httpx.AsyncClient(headers=headers, timeout=None) as http,
        http.stream("POST", f"{settings.url}/chat/completions", json=request) as response,
    ):
        if not response.is_success:
            raise Refused(f"The model's endpoint answered {response.status_code}.")
        reply = bytearray()
        async for chunk in response.aiter_raw():
            reply += chunk
            if len(reply) > MAX_REPLY_BYTES:
                raise Refused(f"The model's answer is larger than {MAX_REPLY_BYTES // 1024} KiB.")
    return bytes(reply)


def _text_of(reply: bytes) -> str:
    try:
        answer = json.loads(reply)
    except (ValueError, RecursionError):
        answer = None
    match answer:
        case {"choices": [{"finish_reason": "length" | "content_filter"}, *_]}:
            raise Refused("The model's answer was cut off.")
        case {"choices": [{"message": {"content": str(text)}}, *_]}:
            return text.strip()
    raise Refused("The model's endpoint did not answer with a chat completion.")
