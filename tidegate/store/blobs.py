"""Values too large or too private for a workflow's history, addressed by their digest."""

import zlib
from typing import TypeVar

from sqlalchemy import select

from tidegate.core.errors import SetupError
from tidegate.core.value import Value, digest_of
from tidegate.store.database import Database
from tidegate.store.tables import blobs

V = TypeVar("V", bound=Value)


class Blobs:
    """Stores each value once, compressed, under the digest of its JSON."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, value: Value) -> str:
        """Store a value and return its address."""
        data = value.model_dump_json().encode()
        address = digest_of(data)
        self._database.insert_if_absent(blobs, address=address, deflated=zlib.compress(data, 1))
        return address

    def get(self, address: str, kind: type[V]) -> V:
        """Load a value, or raise SetupError if it is missing or was altered."""
        with self._database.transaction() as connection:
            deflated = connection.scalar(select(blobs.c.deflated).where(blobs.c.address == address))
        try:
            data = zlib.decompress(deflated or b"")
        except zlib.error:
            data = b""
        if digest_of(data) != address:
            raise SetupError(
                f"The store {self._database.name} lacks this run's data, or it was altered.",
                "Give all workers the same store, or restore it from a backup.",
            )
        return kind.model_validate_json(data)
