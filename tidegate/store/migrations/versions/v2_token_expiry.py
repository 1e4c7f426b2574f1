"""Tokens may expire. Those made earlier do not."""

from alembic import op
from sqlalchemy import BigInteger, Column

revision = "2"
down_revision = "1"


def upgrade() -> None:
    """Add the column for a token's expiry."""
    op.add_column("tokens", Column("expires_ms", BigInteger))
