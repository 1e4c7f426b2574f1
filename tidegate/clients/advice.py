"""Asks the optional model for words. Whatever goes wrong, the caller keeps its plain template."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

import structlog

from tidegate.clients.llm import complete
from tidegate.config.integrations import ModelSettings
from tidegate.core.errors import TidegateError
from tidegate.core.value import Value, digest_of
from tidegate.runs.advice import model_input, prompts, vetting
from tidegate.runs.decisions.model import Advisory, Decision
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run
from tidegate.store import Store

MOST_DRAFTS = 10
F = TypeVar("F", bound=model_input.ModelInput)


class _Wording(Value):
    format_version: int = 1
    advisory: Advisory | None


async def worded_rationale(
    settings: ModelSettings | None, store: Store, decision: Decision, plan: Plan | None
) -> Advisory | None:
    """Every attempt for a run gets what the first one got, also if that was nothing.

    Only the store's failure is raised: an attempt that went on without it could write other bytes.
    """
    if settings is None:
        return None
    shown = model_input.of_decision(decision, plan)
    text = await _ask(settings, prompts.RATIONALE, shown, vetting.objection_to_rationale)
    advisory = Advisory(text=" ".join(text.split()), model=settings.name) if text else None
    subject = digest_of(["rationale", decision.run_id, decision.decided_at, shown])
    return await asyncio.to_thread(_first_of, store, subject, advisory)


async def drafted_tests(
    settings: ModelSettings | None, run: Run, consumers: Sequence[str]
) -> dict[str, str]:
    """By URN, for those of the first consumers whose draft came in time and passed the vetting."""
    if settings is None:
        return {}
    urns = list(dict.fromkeys(consumers))[:MOST_DRAFTS]
    drafts = await asyncio.gather(
        *(
            _ask(settings, prompts.TEST, model_input.of_gap(run, urn), vetting.objection_to_draft)
            for urn in urns
        )
    )
    return {urn: draft for urn, draft in zip(urns, drafts, strict=True) if draft}


async def _ask(
    settings: ModelSettings, task: str, shown: F, objection_to: Callable[[str, F], str | None]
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


def _first_of(store: Store, subject: str, advisory: Advisory | None) -> Advisory | None:
    first = store.claims.claim(subject, store.blobs.put(_Wording(advisory=advisory)))
    return store.blobs.get(first, _Wording).advisory
