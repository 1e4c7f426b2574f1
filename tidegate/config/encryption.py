"""Where the keys are that encrypt what Temporal keeps."""

from pydantic import Field

from tidegate.config.base import FilePath, Section
from tidegate.config.secrets import Secret


class KeyList(Secret):
    """Unlike a token, it spans lines."""

    noun = "key"

    def read(self) -> str | None:
        return self._from_environment() or self._from_file() or None


class EncryptionSettings(Section):
    keys_env: str = Field("TIDEGATE_ENCRYPTION_KEYS", min_length=1)
    keys_file: FilePath | None = None
    encrypt: bool = True
    """False only decrypts, as a fleet must while it turns encryption on or off."""

    @property
    def keys(self) -> Secret:
        return KeyList(self.keys_env, self.keys_file)
