"""Encryption keys: how they are written down, and which of them are in force."""

import base64
import hmac
import re
import secrets
from dataclasses import dataclass, field
from functools import lru_cache

import structlog

from tidegate.config import Settings
from tidegate.core.errors import SetupError

KEY_BYTES = 32
_ENTRY = re.compile(r"(?:(?P<id>[0-9a-f]{8}):)?(?P<material>[A-Za-z0-9+/_-]{43})=?")
_MAKE_ONE = "`tidegate key create` prints one."


@dataclass(frozen=True)
class Key:
    """One AES-256 key."""

    material: bytes = field(repr=False)

    @classmethod
    def create(cls) -> "Key":
        return cls(secrets.token_bytes(KEY_BYTES))

    @property
    def id(self) -> str:
        """A short id derived from the key, so that one id never means two keys."""
        return hmac.digest(self.material, b"tidegate key id", "sha256")[:4].hex()

    @property
    def entry(self) -> str:
        """The key as it is written in a key list."""
        return f"{self.id}:{base64.b64encode(self.material).decode()}"


@lru_cache(maxsize=4)
def parse_keys(text: str, source: str) -> tuple[Key, ...]:
    """Read a list of keys, separated by lines, spaces or commas. No error quotes an entry."""
    keys = []
    uncommented = " ".join(line.partition("#")[0] for line in text.splitlines())
    for number, entry in enumerate(re.findall(r"[^\s,]+", uncommented), 1):
        written = _ENTRY.fullmatch(entry)
        if not written:
            raise SetupError(f"Entry {number} of {source} is no encryption key.", _MAKE_ONE)
        key = Key(base64.urlsafe_b64decode(written["material"] + "="))
        if written["id"] not in (None, key.id):
            raise SetupError(
                f"The key {written['id']} in {source} does not match its id.", "Copy it again."
            )
        keys.append(key)
    return tuple(dict.fromkeys(keys))


class Keyring:
    """The configured keys, read again at each use so that a replaced file counts at once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.encryption
        self._required = "encryption" in settings.model_fields_set and self._settings.encrypt
        self._keys: tuple[Key, ...] = ()
        self._fault = ""
        self._keys = self._read()

    @property
    def source(self) -> str:
        """The variable or file that holds the keys."""
        return self._settings.keys.source

    @property
    def keys(self) -> tuple[Key, ...]:
        """The current keys or, while the file is half written or broken, the last good ones."""
        try:
            self._keys, self._fault = self._read(), ""
        except SetupError as error:
            if str(error) != self._fault:
                structlog.get_logger().warning("encryption_keys_not_reloaded", reason=str(error))
            self._fault = str(error)
        return self._keys

    @property
    def encrypting(self) -> Key | None:
        """The key that encrypts new data: the first one, unless encryption is off."""
        return next(iter(self.keys), None) if self._settings.encrypt else None

    def _read(self) -> tuple[Key, ...]:
        keys = parse_keys(self._settings.keys.read() or "", self.source)
        if not keys and (self._required or self._keys):
            raise SetupError(
                f"Encryption is configured, but {self.source} holds no key.",
                f"Put the team's keys there. If there are none yet, {_MAKE_ONE}",
            )
        return keys
