"""Each run's last saved state and its audit chain. They outlive Temporal's retention."""

from collections.abc import Callable, Sequence

from pydantic import ValidationError
from sqlalchemy import select, tuple_

from tidegate.runs.audit import AuditEntry, AuditExport
from tidegate.runs.state import Run
from tidegate.store.database import Database
from tidegate.store.tables import audit_entries, runs


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, run: Run, entries: Sequence[AuditEntry]) -> None:
        """Safe to repeat, and a late call never replaces a later state."""
        state = {
            "started_ms": int(run.started_at.timestamp() * 1000),
            "chain_length": run.chain.length,
            "run": run.model_dump_json(),
        }
        is_later = tuple_(runs.c.started_ms, runs.c.chain_length) <= (
            state["started_ms"],
            state["chain_length"],
        )
        rows = [
            {"digest": entry.digest, "run_id": run.id, "entry": entry.model_dump_json()}
            for entry in entries
        ]
        insert = self._database.insert
        with self._database.transaction() as connection:
            if rows:
                connection.execute(insert(audit_entries).on_conflict_do_nothing(), rows)
            connection.execute(
                insert(runs)
                .values(run_id=run.id, **state)
                .on_conflict_do_update(index_elements=["run_id"], set_=state, where=is_later)
            )

    def run(self, run_id: str, decode: Callable[[str], Run]) -> Run | None:
        """The last saved state. To get it whole, pass `tidegate.kinds.read_run` as `decode`."""
        with self._database.transaction() as connection:
            saved = connection.scalar(select(runs.c.run).where(runs.c.run_id == run_id))
        return decode(saved) if saved else None

    def export(self, run_id: str) -> AuditExport | None:
        """The chain as far back from its head as it can be followed.

        Following it, and not listing it, leaves out the branch that a workflow reset abandons.
        """
        run = self.run(run_id, Run.model_validate_json)
        if run is None:
            return None
        query = select(audit_entries.c.digest, audit_entries.c.entry)
        with self._database.transaction() as connection:
            rows = connection.execute(query.where(audit_entries.c.run_id == run_id))
            by_digest = {row.digest: row.entry for row in rows}
        entries: list[AuditEntry] = []
        digest = run.chain.digest
        while digest in by_digest:
            try:
                entries.append(AuditEntry.model_validate_json(by_digest.pop(digest)))
            except ValidationError:
                break
            digest = entries[-1].previous
        return AuditExport(
            run_id=run_id, state=run.state, head=run.chain, entries=tuple(reversed(entries))
        )
