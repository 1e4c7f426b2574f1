"""The first tables: what runs, the triggers and the service keep."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, LargeBinary, String, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    """Create the first tables."""
    op.create_table(
        "blobs",
        Column("address", String(64), primary_key=True),
        Column("deflated", LargeBinary, nullable=False),
    )
    op.create_table(
        "runs",
        Column("run_id", String(255), primary_key=True),
        Column("started_ms", BigInteger, nullable=False),
        Column("chain_length", BigInteger, nullable=False),
        Column("run", Text, nullable=False),
    )
    op.create_table(
        "audit_entries",
        Column("digest", String(64), primary_key=True),
        Column("run_id", String(255), nullable=False, index=True),
        Column("entry", Text, nullable=False),
    )
    op.create_table(
        "effects",
        Column("key", String(64), primary_key=True),
        Column("version", BigInteger, nullable=False),
        Column("done", Boolean, nullable=False),
    )
    op.create_table(
        "holds",
        Column("dataset_urn", String(1024), primary_key=True),
        Column("run_id", String(255), primary_key=True),
    )
    op.create_table(
        "claims",
        Column("subject", String(64), primary_key=True),
        Column("run_id", String(255), nullable=False),
    )
    op.create_table(
        "lessons",
        Column("id", String(64), primary_key=True),
        Column("learned_ms", BigInteger, nullable=False),
        Column("lesson", Text, nullable=False),
        Column("retired_because", Text),
    )
    op.create_table(
        "cues",
        Column("subject", String(64), primary_key=True),
        Column("kind", String(16), nullable=False),
        Column("due_ms", BigInteger, nullable=False, index=True),
        Column("cue", Text, nullable=False),
    )
    op.create_table(
        "feed_offsets",
        Column("feed", String(1024), primary_key=True),
        Column("position", Text, nullable=False),
    )
    op.create_table(
        "schema_marks",
        Column("dataset_urn", String(1024), primary_key=True),
        Column("version", BigInteger, nullable=False),
        Column("seen_ms", BigInteger, nullable=False),
    )
    op.create_table(
        "triggered_runs",
        Column("run_id", String(255), primary_key=True),
        Column("kind", String(16), nullable=False),
        Column("started_ms", BigInteger, nullable=False, index=True),
    )
    op.create_table(
        "tokens",
        Column("id", String(64), primary_key=True),
        Column("digest", String(64), nullable=False, unique=True),
        Column("principal", String(1024), nullable=False),
        Column("created_ms", BigInteger, nullable=False),
        Column("revoked", Boolean, nullable=False),
    )
    op.create_table(
        "sessions",
        Column("digest", String(64), primary_key=True),
        Column("token_id", String(64), nullable=False),
        Column("expires_ms", BigInteger, nullable=False),
    )
    op.create_table(
        "vouchers",
        Column("digest", String(64), primary_key=True),
        Column("via", Text, nullable=False),
        Column("spent_on", String(64), nullable=False),
    )
