"""Asks a person what became of the columns that tidegate cannot decide about."""

from collections.abc import Sequence

from tidegate.core.changes import Ambiguity, Change, Move, as_flags
from tidegate.core.wording import count
from tidegate.drift.meanings import difference

_MOST_LISTED = 5


def how_to_settle(ambiguities: Sequence[Ambiguity], changes: Sequence[Change | Move]) -> str:
    """Say which flags settle the first few columns, and where to find the rest."""
    parts = ["What was renamed is not certain. Start again with flags."]
    for each in ambiguities[:_MOST_LISTED]:
        parts += [f"For {each.column}: {' or '.join(each.choices)}.", why_undecided(each)]
    if rest := ambiguities[_MOST_LISTED:]:
        more = count(len(rest), "more column")
        parts.append(f"For {more}, see `choices` in `tidegate show RUN --json`.")
    if len(changes) > 2 * _MOST_LISTED:
        parts.append(f"Repeat the {len(changes):,} other changes, which `--json` has in `changes`.")
    elif changes:
        parts.append(f"Repeat the other changes: {as_flags(changes)}.")
    return " ".join(filter(None, parts))


def why_undecided(ambiguity: Ambiguity) -> str:
    """Say what speaks against the likeliest candidate. Empty if evidence is only lacking."""
    if ambiguity.objection:
        return ambiguity.objection
    candidate = ambiguity.candidates[0]
    if trait := difference(ambiguity.column, candidate):
        return f"By its name, {candidate} holds other values ({trait})."
    return ""
