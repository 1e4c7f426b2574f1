"""Ties an override to the blocks that its sender saw, which a plan's digest does not cover."""

from tidegate.change.model import ChangeRun
from tidegate.core.value import digest_of
from tidegate.runs.messages import Message
from tidegate.runs.state import Run


def blocks_digest(run: Run) -> str:
    """Digest the causes of the blocks that stand against a run, be there none."""
    migration = run.migration if isinstance(run, ChangeRun) and run.blocks else None
    return digest_of(sorted(migration.outlook.causes) if migration else [])[:12]


def why_other_blocks(run: Run, override: Message) -> str | None:
    """Say so if an override was given for other blocks than those that stand now."""
    if override.finding in ("", blocks_digest(run)):
        return None
    return f"What blocks the change is no longer the same. Read it first: tidegate show {run.id}"
