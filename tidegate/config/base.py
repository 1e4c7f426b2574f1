"""What the tables of the configuration have in common."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints

from tidegate.config.secrets import Secret

_SECONDS_PER = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LONGEST = timedelta(days=3650)


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    written = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *(ms|s|m|h|d|w)?", str(value).strip())
    seconds = float(written[1]) * _SECONDS_PER[written[2] or "s"] if written else 0
    if not 0 < seconds <= _LONGEST.total_seconds():
        raise ValueError('write a duration above zero, such as "30s", "5m", "12h" or "14d"')
    return timedelta(seconds=seconds)


def _url(value: str) -> str:
    parts = urlsplit(value.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write a URL that starts with http:// or https://")
    if parts.username or parts.password:
        raise ValueError("keep credentials out of the URL, and name them with token_env")
    return value.strip().rstrip("/")


def _home_expanded(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError(f"{path.parts[0]} is nobody's home folder; write the path out") from None


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Duration = Annotated[timedelta, BeforeValidator(_duration)]
Url = Annotated[str, AfterValidator(_url)]
FilePath = Annotated[Path, AfterValidator(_home_expanded)]


class Section(BaseModel):
    """One table of the configuration. It is frozen, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Authenticated(Section):
    """A table for a service that takes a token, from a variable or else from a file."""

    token_env: str
    token_file: FilePath | None = None

    @property
    def token(self) -> Secret:
        return Secret(self.token_env, self.token_file)
