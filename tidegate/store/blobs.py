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
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, value: Value) -> str:
        data = value.model_dump_json().encode()
        address = digest_of(data)
        row = self._database.insert(blobs).values(address=address, deflated=zlib.compress(data, 1))
        with self._database.transaction() as connection:
            connection.execute(row.on_conflict_do_nothing())
        return address

    def get(self, address: str, kind: type[V]) -> V:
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
