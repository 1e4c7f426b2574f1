"""Tells a reviewer that a rename is a guess, and whether its values were compared."""

from collections import Counter
from collections.abc import Iterable

from tidegate.core.changes import Change, guesses_among
from tidegate.core.prose import Code, Line, Prose, paragraph

_OF_ONE = {
    "passed": "Values from before and after were compared, and agree.",
    "inconclusive": "Values from before and after were compared, but that settled nothing.",
    None: "Values were not compared: no profiles from before and after were found.",
}
_OF_SEVERAL = {
    "passed": "were compared and agree for {:,}",
    "inconclusive": "were compared without result for {:,}",
    None: "were not compared for {:,}",
}


def warning(changes: Iterable[Change]) -> Prose:
    """Write the paragraph that comes before all else, or nothing if no rename was inferred."""
    guesses = guesses_among(changes)
    if not guesses:
        return ()
    said: Line
    if len(guesses) == 1:
        [guess] = guesses
        said = (
            *("This rename is a guess: nobody has said that ", Code(guess.column), " became "),
            *(Code(guess.new_name), f". {_OF_ONE[guess.comparison]}"),
        )
    else:
        outcomes: Counter[str | None] = Counter(each.comparison for each in guesses)
        told = [text.format(outcomes[key]) for key, text in _OF_SEVERAL.items() if outcomes[key]]
        if len(told) == 1:
            told = [told[0].rpartition(" for ")[0]]
        said = (f"Each of these {len(guesses):,} renames is a guess. Values {'; '.join(told)}.",)
    return (paragraph(*said, " The edits are right only if the data is the same, so check that."),)
