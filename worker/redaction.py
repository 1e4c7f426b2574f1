"""The last resort: takes the values of the configured secrets out of a log line."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from structlog.typing import EventDict

from tidegate.config import Settings
from tidegate.config.secrets import Secret
from tidegate.core.errors import TidegateError

MASK = "[redacted]"
_SHORTEST = 6  # a shorter value also occurs in ordinary words
_LONG_PART = 24
_PASSWORD_IN_URL = re.compile(r"://[^:/]*:(.+)@|[?&]password=([^&]+)")


class Redactor:
    """A structlog processor. It follows secrets that are replaced, and remembers the old ones."""

    def __init__(self, settings: Settings) -> None:
        self._secrets = set(settings.secrets)
        if file := os.environ.get("PGPASSWORD_FILE"):
            self._secrets.add(Secret("PGPASSWORD", Path(file)))
        self._known = frozenset(_store_passwords(settings.store_url))

    def __call__(self, _logger: object, _level: str, event: EventDict) -> EventDict:
        self._known |= frozenset(self._current())
        values = sorted((v for v in self._known if len(v) >= _SHORTEST), key=len, reverse=True)
        return {key: _masked(value, values) for key, value in event.items()}

    def _current(self) -> Iterator[str]:
        for secret in self._secrets:
            with suppress(TidegateError):  # a process need not hold the secrets of another role
                yield (value := secret.read() or "")
                # A private key or a list of keys may be quoted line by line, or key by key.
                yield from (part for part in re.split(r"[\s,:]", value) if len(part) >= _LONG_PART)


def _store_passwords(url: str) -> Iterator[str]:
    yield os.environ.get("PGPASSWORD", "")
    for found in _PASSWORD_IN_URL.finditer(url):
        written = found[1] or found[2]
        yield from (written, unquote(written))


def _masked(value: object, secrets: list[str]) -> object:
    match value:
        case None | bool() | int() | float():
            return value
        case Mapping():
            return {_masked(str(k), secrets): _masked(v, secrets) for k, v in value.items()}
        case list() | tuple():
            return [_masked(each, secrets) for each in value]
    text = str(value)
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text
