"""A value that only a real run has, which flows through whatever a template does with it."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

# Jinja asks any function for these before it calls it.
CALL_FLAGS = ("unsafe_callable", "alters_data", "jinja_pass_arg")


@dataclass(frozen=True, repr=False)
class Guess:
    """The answer to a question about an unknown value. A real run may give the other one."""

    answer: bool
    about: str
    """The value's placeholder, which is also how the answer is written."""

    def __bool__(self) -> bool:
        return self.answer

    def __repr__(self) -> str:
        return str(self.about)


def _itself(value: "Unknown", *_: Any, **__: Any) -> Any:
    return value


def _as_one(compare: Callable[[Any, Any], bool]) -> Callable[..., Any]:
    """Compare as the number 1 would, so that a loop up to an unknown number runs once."""
    return lambda value, other: Guess(isinstance(other, int | float) and compare(1, other), value)


class Unknown(str):
    """It is written as its placeholder, and may be a text, a number, a date, a list or a dict."""

    __slots__ = ()
    __hash__ = str.__hash__
    __lt__, __le__ = _as_one(operator.lt), _as_one(operator.le)
    __gt__, __ge__ = _as_one(operator.gt), _as_one(operator.ge)
    __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = __pow__ = __rpow__ = _itself
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _itself
    __neg__ = __pos__ = __abs__ = __round__ = __getitem__ = __call__ = _itself
    split = rsplit = splitlines = partition = rpartition = _itself
    lower = strip = lstrip = rstrip = replace = _itself

    def __getattr__(self, name: str) -> Self:
        if name.startswith("_") or name in CALL_FLAGS:
            raise AttributeError(name)
        return self

    def __eq__(self, other: object) -> Any:
        return Guess(str.__eq__(self, other) is True, self)

    def __ne__(self, other: object) -> Any:
        return Guess(not self == other, self)

    def __add__(self, other: object) -> Any:
        if isinstance(other, list):
            return [self, *other]
        is_text = isinstance(other, str) and not isinstance(other, Unknown)
        return str(self) + str(other) if is_text else self

    def __radd__(self, other: object) -> Any:
        if isinstance(other, list):
            return [*other, self]
        return other + str(self) if isinstance(other, str) else self

    def __contains__(self, part: object) -> bool:
        return isinstance(part, str) and part in str(self)

    def __iter__(self) -> Iterator[Self]:
        yield self

    def __index__(self) -> int:
        return 1

    def __format__(self, specification: str) -> str:
        return str(self)
