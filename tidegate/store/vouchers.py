"""Word that a message's sender was authenticated. A signal alone cannot write one."""

from sqlalchemy import update

from tidegate.store.database import Database
from tidegate.store.tables import vouchers


class Vouchers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def issue(self, digest: str, via: str) -> None:
        row = self._database.insert(vouchers).values(digest=digest, via=via, spent_on="")
        with self._database.transaction() as connection:
            connection.execute(row.on_conflict_do_nothing())

    def spend(self, digest: str, hearing: str) -> str:
        """How the sender was authenticated; empty without a voucher.

        It serves one hearing, however often that is retried, so a message that is copied from a
        history and sent again is a mere claim.
        """
        usable = (vouchers.c.digest == digest) & vouchers.c.spent_on.in_(("", hearing))
        spending = update(vouchers).where(usable).values(spent_on=hearing)
        with self._database.transaction() as connection:
            return connection.scalar(spending.returning(vouchers.c.via)) or ""
