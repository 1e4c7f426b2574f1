"""Which runs need a dataset to keep its pending tag. Ingestion can wipe a tag, so it cannot say."""

from sqlalchemy import delete, select

from tidegate.store.database import Database
from tidegate.store.tables import holds


class Holds:
    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, dataset_urn: str, run_id: str) -> None:
        row = self._database.insert(holds).values(dataset_urn=dataset_urn, run_id=run_id)
        with self._database.transaction() as connection:
            connection.execute(row.on_conflict_do_nothing())

    def release(self, dataset_urn: str, run_id: str) -> None:
        with self._database.transaction() as connection:
            connection.execute(delete(holds).filter_by(dataset_urn=dataset_urn, run_id=run_id))

    def holders(self, dataset_urn: str) -> tuple[str, ...]:
        query = select(holds.c.run_id).filter_by(dataset_urn=dataset_urn).order_by(holds.c.run_id)
        with self._database.transaction() as connection:
            return tuple(connection.scalars(query))
