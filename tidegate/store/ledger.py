"""What each DataHub write was about to do, noted before it is sent."""

from dataclasses import dataclass

from sqlalchemy import select

from tidegate.store.database import Database
from tidegate.store.tables import effects


@dataclass(frozen=True)
class Intent:
    """One write to DataHub: about to be sent, or done."""

    version: int
    """The version of the aspect that the write expects."""
    done: bool = False


class Ledger:
    """Notes each DataHub write before it is sent, so that no retry makes it twice."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> Intent | None:
        with self._database.transaction() as connection:
            row = connection.execute(select(effects).where(effects.c.key == key)).first()
        return Intent(row.version, row.done) if row else None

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
        with self._database.transaction() as connection:
            return connection.execute(statement.returning(effects.c.key)).first() is not None

    def finish(self, key: str) -> None:
        """Mark the write done, so that no attempt sends it again."""
        statement = self._database.insert(effects).values(key=key, version=0, done=True)
        self._database.execute(
            statement.on_conflict_do_update(index_elements=["key"], set_={"done": True})
        )
