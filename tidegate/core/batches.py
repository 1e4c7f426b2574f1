"""Splits work into batches, and awaits many at once."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Split the items into slices of at most `size`."""
    return (items[start : start + size] for start in range(0, len(items), size))


async def gather(work: Iterable[Awaitable[T]], *, at_once: int | None = None) -> list[T]:
    """Await all at once, or only so many, and return the results in order.

    The first failure cancels the rest and is raised as it is.
    """
    if at_once:
        results: dict[int, T] = {}
        queue = enumerate(work)

        async def take_turns() -> None:
            for place, each in queue:
                results[place] = await each

        await gather(take_turns() for _ in range(at_once))
        return [results[place] for place in sorted(results)]
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
