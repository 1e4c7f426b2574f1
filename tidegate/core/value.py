"""The base of every value, and the one way to fingerprint data."""

import hashlib
import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python


class Value(BaseModel):
    """Immutable data. Old histories are decoded again on replay: give new fields a default."""

    model_config = ConfigDict(frozen=True)

    def replace(self, **fields: Any) -> Self:
        """Return a copy with these fields changed. They are not validated."""
        return self.model_copy(update=fields)


def canonical_json(data: object) -> bytes:
    """Encode data as JSON with sorted keys and no spaces, so that equal data gives equal bytes."""
    return json.dumps(to_jsonable_python(data), sort_keys=True, separators=(",", ":")).encode()


def digest_of(data: object) -> str:
    """Return the SHA-256, in hex, of bytes as they are or of anything else as canonical JSON."""
    return hashlib.sha256(data if isinstance(data, bytes) else canonical_json(data)).hexdigest()
