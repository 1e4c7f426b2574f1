"""Splits work into batches, and awaits many at once."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Split the items into slices of at most `size`."""
    return (items[start : start + size] for start in range(0, len(items), size))


async def gather(work: Iterable[Awaitable[T]]) -> list[T]:
    """Await all at once, and return the results in order.

    The first failure cancels the rest and is raised as it is.
    """
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
