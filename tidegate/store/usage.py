"""The usage history of each table that a scan has read."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from sqlalchemy import delete, select

from tidegate.catalog.usage_history import UsageHistory
from tidegate.core.batches import chunks
from tidegate.store.database import Records
from tidegate.store.tables import to_ms, usage_histories

_ROWS_AT_ONCE = 500


class UsageHistories(Records):
    """One row for each table. It is replaced whole, so its days and its reads always agree."""

    def load(self, urns: Iterable[str]) -> dict[str, UsageHistory]:
        """Return the histories that there are, by URN."""
        urn = usage_histories.c.dataset_urn
        return {
            row.dataset_urn: UsageHistory.model_validate_json(row.history)
            for some in chunks(list(urns), _ROWS_AT_ONCE)
            for row in self._database.rows(select(usage_histories).where(urn.in_(some)))
        }

    def save(self, histories: Mapping[str, UsageHistory], now: datetime) -> None:
        insert = self._database.insert(usage_histories)
        newer = {"history": insert.excluded.history, "saved_ms": insert.excluded.saved_ms}
        upsert = insert.on_conflict_do_update(index_elements=["dataset_urn"], set_=newer)
        # In one order, so that two scans cannot wait for each other's rows.
        for urns in chunks(sorted(histories), _ROWS_AT_ONCE):
            texts = {urn: histories[urn].model_dump_json(exclude_defaults=True) for urn in urns}
            rows = [{"dataset_urn": u, "history": texts[u], "saved_ms": to_ms(now)} for u in urns]
            with self._database.transaction() as connection:
                connection.execute(upsert, rows)

    def prune(self, before: datetime) -> None:
        """Delete the histories of the tables that no scan has read since then."""
        saved = usage_histories.c.saved_ms
        self._database.execute(delete(usage_histories).where(saved < to_ms(before)))
