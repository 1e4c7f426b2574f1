"""Locks, all-or-nothing writes, and text as people save it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tidegate.core.encoding import decode


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a file lock, waiting for other holders. The system frees it if its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def write_private(path: Path, text: str) -> None:
    """Replaces the file in one step, readable by its owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    draft.replace(path)


def read_text(path: Path) -> str:
    """The file's text in whatever encoding it has, with LF line ends."""
    return decode(path.read_bytes())[0].replace("\r\n", "\n").replace("\r", "\n")
