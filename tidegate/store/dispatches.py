"""What is known of each compensating control, noted before it is sent and again after."""

from sqlalchemy import select

from tidegate.model.base import Value
from tidegate.model.incidents import Receipt
from tidegate.store import Store
from tidegate.store.tables import claims


class Note(Value):
    format_version: int = 1
    receipt: Receipt
    execution: str
    """Tells a retry, which sends no failed control again, from a replay, which does."""
    nonce: str
    """Tells apart two attempts that note the same at the same moment."""


class Dispatches:
    """A control is a claim: its idempotency key is held by the address of its latest note."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def read(self, key: str) -> Note | None:
        with self._store.database.transaction() as connection:
            address = connection.scalar(select(claims.c.run_id).filter_by(subject=key))
        return self._store.blobs.get(address, Note) if address else None

    def write(self, note: Note, *, replacing: Note | None) -> bool:
        """False if another attempt has written since `replacing` was read."""
        blobs, key = self._store.blobs, note.receipt.idempotency_key
        address, former = blobs.put(note), blobs.put(replacing) if replacing else None
        return self._store.claims.claim(key, address, instead_of=former) == address
