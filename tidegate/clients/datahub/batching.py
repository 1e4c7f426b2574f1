"""Sends the reads of tasks that work side by side as one request."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from tidegate.core.errors import TidegateError

Q = TypeVar("Q")
A = TypeVar("A")
Send = Callable[[Sequence[Q]], Awaitable[A]]
"""Asks all of the questions in one request."""

_GATHERING_SECONDS = 0.005
_MOST_QUESTIONS = 64
_Batch = tuple[list[Any], asyncio.Task[Any]]
_gathering: ContextVar[dict[Hashable, _Batch] | None] = ContextVar("gathering", default=None)


@contextmanager
def batched_reads() -> Iterator[None]:
    """Let the tasks that start within the block share their requests."""
    token = _gathering.set({})
    try:
        yield
    finally:
        _gathering.reset(token)


def is_batching() -> bool:
    """Whether the calling task shares its requests."""
    return _gathering.get() is not None


async def ask(kind: Hashable, question: Q, send: Send[Q, A]) -> A:
    """Ask one question. Within `batched_reads`, the answer may cover others of its kind too.

    The request is sent after the question was asked, so the answer is as fresh as its own would be.
    """
    if (gathering := _gathering.get()) is None:
        return await send([question])
    if kind not in gathering or len(gathering[kind][0]) == _MOST_QUESTIONS:
        gathered: list[Q] = []

        async def send_soon() -> A | TidegateError:
            await asyncio.sleep(_GATHERING_SECONDS)
            if kind in gathering and gathering[kind][0] is gathered:
                del gathering[kind]
            try:
                return await send(gathered)
            except TidegateError as error:
                return error

        gathering[kind] = gathered, asyncio.create_task(send_soon())
    questions, sending = gathering[kind]
    questions.append(question)
    answer: A | TidegateError = await asyncio.shield(sending)
    if not isinstance(answer, TidegateError):
        return answer
    if len(questions) == 1:
        raise answer
    return await send([question])  # one that is refused must not fail the others
