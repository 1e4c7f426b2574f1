"""The values that JavaScript names may have, as far as the source spells them out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tidegate.code.dataform.tokens import Token, Tokens, index_of, split, statements
from tidegate.code.embedded.text import Chars, generated, has_hole, text_of

_DECLARES = ("const", "let", "var")
_ALTERS = ("=", "+=", "-=")
_ALTERING_METHODS = ("push", "unshift", "splice", "pop", "shift")


@dataclass(frozen=True)
class Texts:
    """A string: each text that it may be."""

    options: Sequence[Chars]

    @classmethod
    def of(cls, text: str) -> "Texts":
        """A string that is not written in the file at hand."""
        return cls([generated(text, 0)])


@dataclass(frozen=True)
class Expression:
    """Code whose value is worked out when it is needed."""

    tokens: Tokens
    scope: "Scope"


@dataclass(frozen=True)
class Function:
    """A function of the project. Its body is a block, or one expression."""

    parameters: Sequence[Tokens]
    body: Tokens
    scope: "Scope"


Builtin = Callable[[Sequence["Value"]], "Value"]
Value = (
    Texts | Function | Expression | Builtin | bool | list["Value"] | Mapping[str, "Value"] | None
)
"""None stands for anything that only running the code would show."""


@dataclass
class Scope:
    """The names of one block, and the blocks around it."""

    names: dict[str, Value] = field(default_factory=dict)
    outer: "Scope | None" = None
    is_elsewhere: bool = False
    """Whether the block is in another file, where nothing can be edited."""

    def get(self, name: str) -> Value:
        if name in self.names:
            return self.names[name]
        return self.outer.get(name) if self.outer else None

    def inner(self, names: Mapping[str, Value], block: Tokens = ()) -> "Scope":
        """A scope inside this one, with the names and all that the block declares."""
        scope = Scope(dict(names), self, self.is_elsewhere)
        altered = set(altered_in(block))
        for statement in statements(block):
            for name, tokens in _declared(statement):
                scope.names[name] = None if name in altered else Expression(tokens, scope)
        return scope


def constant(value: Value) -> str | None:
    """The text of a string that is wholly known."""
    if not isinstance(value, Texts) or len(value.options) != 1:
        return None
    text = text_of(value.options[0])
    return None if has_hole(text) else text


def function_in(tokens: Tokens, scope: Scope) -> Function | None:
    """The function that the tokens are, in either syntax."""
    if len(tokens) > 2 and tokens[0].is_one_of(("function",)):
        return Function(split(tokens[-2].inside), tokens[-1:], scope)
    if index_of(tokens, "=>") == 1:
        parameters = split(tokens[0].inside) if tokens[0].kind == "group" else [tokens[:1]]
        return Function(parameters, tokens[2:], scope)
    return None


def _declared(statement: Tokens) -> Iterator[tuple[str, Tokens]]:
    if len(statement) > 3 and statement[0].is_one_of(("function",)):
        yield statement[1].text, statement
    for each in split(statement[1:]) if statement[0].is_one_of(_DECLARES) else ():
        if each[0].kind == "word":
            yield each[0].text, each[2:]
        for name in (part for part in split(each[0].inside) if each[0].text == "{"):
            yield name[-1].text, [*each[2:], Token("sign", ".", 0, 0), name[0]]


def altered_in(tokens: Tokens) -> Iterator[str]:
    """The names that are given another value after they are declared."""
    for at, token in enumerate(tokens):
        yield from altered_in(token.inside)
        after = [each.text for each in tokens[at + 1 : at + 3]] + ["", ""]
        is_declared = at > 0 and tokens[at - 1].is_one_of((*_DECLARES, ",", "."))
        is_set = after[0] in _ALTERS and not is_declared
        if token.kind == "word" and (is_set or (after[0] == "." and after[1] in _ALTERING_METHODS)):
            yield token.text
