"""Keeps the git cache private and within its limit. What is dropped is fetched again."""

import asyncio
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import structlog

from tidegate.config import Settings
from worker.metrics import is_idle

_EVERY_SECONDS = 600
_IDLE_POLL_SECONDS = 0.2
_DROPPED = "dropped-"

log = structlog.get_logger()


def close_git_cache_to_others(settings: Settings) -> None:
    """Make the cache's folder its owner's alone. If it cannot be made, the first fetch says so."""
    with suppress(OSError):
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (settings.data_dir / "git").mkdir(exist_ok=True)
        (settings.data_dir / "git").chmod(0o700)


async def trim_git_cache_forever(settings: Settings) -> NoReturn:
    """Trim the cache every ten minutes. A failure is only logged."""
    while True:
        try:
            await trim_git_cache(settings.data_dir / "git", settings.worker.max_git_cache_bytes)
        except OSError as error:
            log.warning("git_cache_not_trimmed", reason=str(error))
        await asyncio.sleep(_EVERY_SECONDS)


async def trim_git_cache(cache: Path, limit: int) -> None:
    """Drop whole repositories, the largest first, until the cache is within `limit` bytes."""
    sizes = await asyncio.to_thread(_sizes, cache)
    while sum(sizes.values()) > limit:
        largest = max(sizes, key=sizes.__getitem__)
        while not is_idle():  # noqa: ASYNC110
            await asyncio.sleep(_IDLE_POLL_SECONDS)
        # Renamed before any activity can start, so that none sees half of it.
        largest.rename(cache / f"{_DROPPED}{uuid.uuid4().hex}")
        log.info("git_cache_trimmed", bytes=sizes.pop(largest))
    for folder in await asyncio.to_thread(lambda: list(cache.glob(f"{_DROPPED}*"))):
        await asyncio.to_thread(shutil.rmtree, folder)


def _sizes(cache: Path) -> dict[Path, int]:
    kept = (each for each in cache.glob("*") if not each.name.startswith(_DROPPED))
    return {repository: _size(repository) for repository in kept}


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # git's temporary files come and go
                total += Path(parent, name).lstat().st_blocks * 512
    return total
