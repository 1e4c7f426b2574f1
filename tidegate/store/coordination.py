"""Small records by which runs and their retries keep out of each other's way."""

from dataclasses import dataclass

from sqlalchemy import delete, select, update

from tidegate.store.database import Records
from tidegate.store.tables import claims, effects, holds, vouchers


class Claims(Records):
    """The things that only one open run may work on at a time."""

    def claim(self, subject: str, run_id: str, *, instead_of: str | None = None) -> str:
        """Claim a subject, and return the run that has it now.

        `instead_of` names a claimant that has ended, from which it may be taken over.
        """
        row = self._database.insert(claims).values(subject=subject, run_id=run_id)
        handover = update(claims).filter_by(subject=subject, run_id=instead_of)
        with self._database.transaction() as connection:
            connection.execute(row.on_conflict_do_nothing())
            connection.execute(handover.values(run_id=run_id))
            claimant = select(claims.c.run_id).filter_by(subject=subject)
            return str(connection.execute(claimant).scalar_one())


class Holds(Records):
    """Which runs need a dataset's pending tag. The tag cannot say, since ingestion may wipe it."""

    def take(self, dataset_urn: str, run_id: str) -> None:
        self._database.insert_if_absent(holds, dataset_urn=dataset_urn, run_id=run_id)

    def release(self, dataset_urn: str, run_id: str) -> None:
        self._database.execute(delete(holds).filter_by(dataset_urn=dataset_urn, run_id=run_id))

    def holders(self, dataset_urn: str) -> tuple[str, ...]:
        """Return the ids of the runs that need the tag."""
        query = select(holds.c.run_id).filter_by(dataset_urn=dataset_urn).order_by(holds.c.run_id)
        return tuple(row.run_id for row in self._database.rows(query))


class Vouchers(Records):
    """Records that a message's sender was authenticated. A signal alone cannot write one."""

    def issue(self, digest: str, via: str) -> None:
        """Record that the message with this digest was authenticated, and how."""
        self._database.insert_if_absent(vouchers, digest=digest, via=via, spent_on="")

    def spend(self, digest: str, request_id: str) -> str:
        """Use the voucher, and return how the sender was authenticated; empty if there is none.

        It serves one authorization request, however often that is retried. So a message that is
        copied from a history and sent again is not authenticated.
        """
        usable = (vouchers.c.digest == digest) & vouchers.c.spent_on.in_(("", request_id))
        spending = update(vouchers).where(usable).values(spent_on=request_id)
        return self._database.scalar(spending.returning(vouchers.c.via)) or ""


@dataclass(frozen=True)
class Intent:
    """One write to DataHub: about to be sent, or done."""

    version: int
    """The version of the aspect that the write expects."""
    done: bool = False


class Ledger(Records):
    """Notes each DataHub write before it is sent, so that no retry makes it twice."""

    def get(self, key: str) -> Intent | None:
        rows = self._database.rows(select(effects).filter_by(key=key))
        return Intent(rows[0].version, rows[0].done) if rows else None

    def intend(self, key: str, version: int, *, replacing: Intent | None) -> bool:
        """Note a write. Returns False if another attempt changed the entry since `replacing`."""
        statement = self._database.insert(effects).values(key=key, version=version, done=False)
        if replacing is None:
            statement = statement.on_conflict_do_nothing()
        else:
            unchanged = (effects.c.version == replacing.version) & ~effects.c.done
            statement = statement.on_conflict_do_update(
                index_elements=["key"], set_={"version": version}, where=unchanged
            )
        return bool(self._database.rows(statement.returning(effects.c.key)))

    def finish(self, key: str) -> None:
        """Mark the write done, so that no attempt sends it again."""
        statement = self._database.insert(effects).values(key=key, version=0, done=True)
        self._database.execute(
            statement.on_conflict_do_update(index_elements=["key"], set_={"done": True})
        )
