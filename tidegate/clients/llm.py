"""Asks an OpenAI-compatible endpoint one question, with limits on the time and the answer."""

import asyncio
import json

import httpx

from tidegate.clients.request_counts import counted
from tidegate.config.integrations import ModelSettings
from tidegate.core.errors import Refused, Unavailable

MAX_REPLY_BYTES = 256 * 1024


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
    with counted("model"):
        return _text_of(await _post_in_time(settings, request))


async def _post_in_time(settings: ModelSettings, request: object) -> bytes:
    seconds = settings.timeout.total_seconds()
    try:
        async with asyncio.timeout(seconds):
            return await _post(settings, request)
    except TimeoutError:
        raise Unavailable(f"The model did not answer within {seconds:g} s.") from None
    except httpx.RequestError as error:
        raise Unavailable(f"The model cannot be reached at {settings.url}.") from error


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
