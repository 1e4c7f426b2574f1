"""Things that only one open run may work on at a time."""

from sqlalchemy import select, update

from tidegate.store.database import Database
from tidegate.store.tables import claims


class Claims:
    def __init__(self, database: Database) -> None:
        self._database = database

    def claim(self, subject: str, run_id: str, *, instead_of: str | None = None) -> str:
        """The run that has the subject now. `instead_of` names a claimant that has ended."""
        row = self._database.insert(claims).values(subject=subject, run_id=run_id)
        handover = update(claims).filter_by(subject=subject, run_id=instead_of)
        with self._database.transaction() as connection:
            connection.execute(row.on_conflict_do_nothing())
            connection.execute(handover.values(run_id=run_id))
            claimant = select(claims.c.run_id).filter_by(subject=subject)
            return str(connection.execute(claimant).scalar_one())
