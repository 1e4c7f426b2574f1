"""What a requester asks to have measured in the warehouse, beyond the change itself."""

from tidegate.model.base import Value


class Comparison(Value):
    """`candidate` already holds what `column` is to become."""

    column: str
    candidate: str


class Vocabulary(Value):
    column: str
    values: tuple[str, ...]


class Probes(Value):
    comparisons: tuple[Comparison, ...] = ()
    vocabularies: tuple[Vocabulary, ...] = ()
