"""A run's place in its dataset's schema history."""

from collections.abc import Sequence

from tidegate.errors import BadInput
from tidegate.impact.drift import locate
from tidegate.model.catalog import Column, Drift, SchemaVersion
from tidegate.model.changes import Change


def columns_before(
    versions: Sequence[SchemaVersion], version: int, changes: Sequence[Change]
) -> tuple[Column, ...]:
    """Empty if DataHub no longer retains the schema that the changes were made to."""
    drift = _located([each for each in versions if each.version <= version], changes)
    return drift.columns_before if drift else ()


def earlier_guesses(versions: Sequence[SchemaVersion], drift: Drift) -> list[int]:
    """The versions under which a run may have started before DataHub showed its changes.

    Such a run is keyed by the next version, and an unrelated edit can take that number first.
    """
    guesses = []
    known = [each for each in versions if each.version < drift.version - 1]
    while known and drift.changes and not drift.ambiguities:
        guess = _located(known, drift.changes)
        if guess is None or guess.version != known.pop().version + 1:
            break
        guesses.append(guess.version)
    return guesses


def _located(versions: Sequence[SchemaVersion], changes: Sequence[Change]) -> Drift | None:
    try:
        return locate(versions, changes)
    except BadInput:
        return None
