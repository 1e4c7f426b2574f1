"""Records which texts a module builds, and where each one goes."""

from collections.abc import Iterable, Sequence

from tidegate.code.embedded.text import HOLE, Chars, TooComplex, generated
from tidegate.code.python.values import (
    Call,
    DictValue,
    Function,
    Text,
    TextUse,
    UseRole,
    Values,
    is_unknown,
    texts_in,
)

MAX_STEPS = 300_000


class Trace:
    """The texts that a module builds, and the calls that it makes to outside code."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.callbacks: set[Function] = set()
        """Functions that code out of sight may call, with any arguments."""
        self._uses: dict[TextUse, None] = {}
        self._unused: dict[Text, None] = {}
        self._steps = 0

    @property
    def uses(self) -> list[TextUse]:
        """Each text that escaped, then each that was built and never used."""
        return [*self._uses, *(TextUse(text, "unused") for text in self._unused)]

    def step(self, cost: int = 1) -> None:
        """Count work, and raise TooComplex past the limit."""
        self._steps += cost
        if self._steps > MAX_STEPS:
            raise TooComplex(f"Following its strings takes more than {MAX_STEPS:,} steps.")

    def build(self, variants: Iterable[Chars]) -> Values:
        """Record new texts, as yet unused."""
        texts = tuple(Text(chars) for chars in variants)
        self.step(sum(len(text.chars) for text in texts) // 50)
        self._unused |= dict.fromkeys(texts)
        return texts

    def consume(self, values: Values, offset: int) -> Sequence[Chars]:
        """Use the values as part of a longer text, and return their characters."""
        variants = []
        for value in values:
            if isinstance(value, Text):
                self._unused.pop(value, None)
                variants.append(value.chars)
            else:
                self.escape((value,))
                variants.append(generated(HOLE, offset))
        return list(dict.fromkeys(variants)) or [generated(HOLE, offset)]

    def escape(
        self, values: Values, role: UseRole = "other", call: Call | None = None, keyword: str = ""
    ) -> None:
        """Record that the values go where the analysis cannot follow them."""
        self.callbacks.update(value for value in values if isinstance(value, Function))
        for text in texts_in(values):
            self.step()
            self._unused.pop(text, None)
            if not is_unknown(text):
                self._uses[TextUse(text, role, call, keyword)] = None
        for value in values:
            for keys, _ in value.entries if isinstance(value, DictValue) else ():
                self.escape(keys, "argument" if call and role == "argument" else "key", call, "{}")
