"""What a requester asks to have measured in the warehouse, beyond the change itself."""

from collections.abc import Sequence

from tidegate.core.changes import MAX_NAME_LENGTH
from tidegate.core.errors import BadInput
from tidegate.core.value import Value

MAX_VALUES = 1000


class ColumnComparison(Value):
    """A --compare value: `candidate` already holds what `column` is to become."""

    column: str
    candidate: str


class Vocabulary(Value):
    """A --vocabulary value: the only values that a column may hold."""

    column: str
    values: tuple[str, ...]


class Probes(Value):
    """The extra measurements that a requester asked for."""

    comparisons: tuple[ColumnComparison, ...] = ()
    vocabularies: tuple[Vocabulary, ...] = ()


def parse_probes(comparisons: Sequence[str] = (), vocabularies: Sequence[str] = ()) -> Probes:
    """Read the values of --compare and --vocabulary. Vocabularies of one column add up."""
    allowed: dict[str, dict[str, None]] = {}
    for text in vocabularies:
        column, _, values = text.partition(":")
        column, *words = _words([column, *values.split(",")], text, "--vocabulary", "COLUMN:A,B")
        allowed.setdefault(column, {}).update(dict.fromkeys(words))
        if len(allowed[column]) > MAX_VALUES:
            raise BadInput(
                f"--vocabulary lists too many values for {column!r}.",
                f"Give at most {MAX_VALUES:,}.",
            )
    return Probes(
        comparisons=tuple(dict.fromkeys(map(_comparison, comparisons))),
        vocabularies=tuple(Vocabulary(column=c, values=tuple(v)) for c, v in allowed.items()),
    )


def _comparison(text: str) -> ColumnComparison:
    names = text.split(":")
    column, candidate = _words(
        names if len(names) == 2 else [""], text, "--compare", "COLUMN:CANDIDATE"
    )
    if column.casefold() == candidate.casefold():
        raise BadInput(
            f"--compare compares {column!r} with itself.",
            "After the colon, name the column that holds the new values.",
        )
    return ColumnComparison(column=column, candidate=candidate)


def _words(parts: Sequence[str], text: str, flag: str, shape: str) -> list[str]:
    words = [part.strip() for part in parts]
    if not all(0 < len(word) <= MAX_NAME_LENGTH and word.isprintable() for word in words):
        raise BadInput(
            f"{flag} cannot read {text[:80]!r}.",
            f"Write it as {flag} {shape}, each part 1 to {MAX_NAME_LENGTH} printable characters.",
        )
    return words
