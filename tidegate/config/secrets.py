"""Secrets are named in the configuration and read at each use, so that they can be replaced."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from tidegate.core.encoding import decode
from tidegate.core.errors import SetupError

_LONG_PART = 24


@dataclass(frozen=True)
class Secret:
    """Where a credential is kept: in a variable or, if that is empty, in a file."""

    variable: str
    file: Path | None = None
    noun: ClassVar[str] = "token"

    @property
    def source(self) -> str:
        """The variable or file in which a person must put a new value."""
        return self.variable if self.file is None or self._from_environment() else str(self.file)

    @property
    def is_set(self) -> bool:
        """Whether its variable has a value or its file exists, be it a good one or not."""
        return bool(self._from_environment() or (self.file and os.path.exists(self.file)))  # noqa: PTH110

    def read(self) -> str | None:
        """Return the current value, or None if there is none."""
        value = self._from_environment() or self._from_file()
        if not (value.isascii() and value.isprintable()):
            raise SetupError(
                f"The token in {self.source} holds characters that no token has.", "Copy it again."
            )
        return value or None

    def require(self, service: str) -> str:
        """Return the current value, or raise a SetupError that names the service."""
        if value := self.read():
            return value
        raise SetupError(f"There is no token for {service}.", f"Put one in {self.source}.")

    def to_mask(self) -> set[str]:
        """Return the value and each long part of it, since a key may be quoted line by line."""
        try:
            value = self.read() or ""
        except SetupError:  # a process need not hold the secrets of another role
            return set()
        parts = (each for each in re.split(r"[\s,:]", value) if len(each) >= _LONG_PART)
        return {value, *parts} - {""}

    def _from_environment(self) -> str:
        return os.environ.get(self.variable, "").strip()

    def _from_file(self) -> str:
        if self.file is None:
            return ""
        try:
            return decode(self.file.read_bytes())[0].strip()
        except OSError as error:
            raise SetupError(
                f"The {self.noun} file {self.file} cannot be read ({error.strerror}).",
                f"Create it, or set {self.variable}.",
            ) from error


class KeyList(Secret):
    """Encryption keys. Unlike a token, they may span lines."""

    noun = "key"

    def read(self) -> str | None:
        return self._from_environment() or self._from_file() or None


class PrivateKey(Secret):
    """A PEM key, which spans lines. In a variable, the line breaks may be written as \\n."""

    def read(self) -> str | None:
        return (self._from_environment() or self._from_file()).replace("\\n", "\n") or None
