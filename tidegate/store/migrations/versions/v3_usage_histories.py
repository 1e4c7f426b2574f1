"""Scans keep a history of each table's usage."""

from alembic import op
from sqlalchemy import BigInteger, Column, String, Text

revision = "3"
down_revision = "2"


def upgrade() -> None:
    """Add the table of usage histories."""
    op.create_table(
        "usage_histories",
        Column("dataset_urn", String(1024), primary_key=True),
        Column("history", Text, nullable=False),
        Column("saved_ms", BigInteger, nullable=False),
    )
