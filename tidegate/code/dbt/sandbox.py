"""Jinja's sandbox, with limits on time and size, and the hooks of an instrumented template."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from threading import Lock
from typing import Any, cast

from cachetools import LRUCache, cached
from jinja2 import Template, Undefined, nodes, pass_context
from jinja2.runtime import Context, Macro
from jinja2.sandbox import SandboxedEnvironment

from tidegate.code.dbt.conditions import Basis, Decisions, Question
from tidegate.code.dbt.traced import (
    Constant,
    Excerpt,
    Instrumenter,
    LimitExceeded,
    Origin,
    check_size,
    concatenate,
    trace,
)
from tidegate.code.dbt.unknowns import CALL_FLAGS, Guess, Unknown

MAX_SECONDS = 10
MAX_STEPS = 500_000
MAX_INTEGER_BITS = 4096
UNKNOWN = "tidegate_unknown"
"""Stands for any value that only a real run has."""
UNSET = f"{UNKNOWN}_setting"
"""Stands for an `env_var` or `var` that the repository gives no value."""
RUN_VALUE, UNSET_VALUE = Unknown(UNKNOWN), Unknown(UNSET)
"""The two as templates get them."""

_CACHED_CHARACTERS = 2_000_000
_CACHED_TREES = 256
_COMPILED = "<compiled>"
_TRAIL: "ContextVar[Trail]" = ContextVar("trail")
_PADDING = {"center", "ljust", "rjust", "zfill", "expandtabs", "indent", "batch", "slice"}
_OF_NUMBERS = ("int", "float", "round", "filesizeformat")
_NUMBER_FIELD = re.compile(r"%(\(\w+\))?[-+#\d.]*[difeg]")
_WIDE_FIELD = re.compile(r"[%:][-+ #<>^=.]*(\d{7}|\*)")


@dataclass
class Trail(Decisions):
    """What one rendering was told to assume, and what it met."""

    file: str = ""
    evaluated: set[Origin] = field(default_factory=set)
    unknown_macros: dict[str, int] = field(default_factory=dict)
    unknown_arguments: set[str] = field(default_factory=set)
    """The strings that were passed to unknown macros."""
    position: int = 0
    """The last offset reached in `file`."""
    steps: int = 0
    started: float = field(default_factory=time.thread_time)

    def step(self) -> None:
        """Count one call or loop turn against the limits."""
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise LimitExceeded(f"it runs past the limit of {MAX_STEPS:,} steps")
        if self.steps % 64 == 0 and time.thread_time() - self.started > MAX_SECONDS:
            raise LimitExceeded(f"it runs past the limit of {MAX_SECONDS} seconds")


@dataclass(frozen=True)
class CompiledTemplate:
    """An instrumented template, with its text and string literals."""

    template: Template
    constants: tuple[Constant, ...]
    expressions: tuple[Origin, ...]
    questions: tuple[Question, ...]
    length: int

    def run(self, names: Mapping[str, Any]) -> tuple[str, Context]:
        """Render with these names; return the text, and the context with any macros defined."""
        context = self.template.new_context(cast(dict[str, Any], names), shared=True)
        context.vars[_COMPILED] = self
        return concatenate(self.template.root_render_func(context)), context


class Missing(Undefined):
    """An undefined name. Its attributes are undefined too, and remember the dotted path."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in CALL_FLAGS:
            raise AttributeError(name)
        return Missing(name=f"{self._undefined_name}.{name}")


class Sandbox(SandboxedEnvironment):
    """The Jinja environment in which every dbt template runs. Threads may share it."""

    intercepted_binops = frozenset({"*", "**", "+", "%"})
    concat = staticmethod(concatenate)

    def __init__(self) -> None:
        super().__init__(
            extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
            undefined=Missing,
            keep_trailing_newline=True,
            optimized=False,
        )
        del self.globals["lipsum"], self.filters["random"]
        for name in _OF_NUMBERS:
            self.filters[name] = _keeping_unknown(self.filters[name])
        self.tests["none"] = _is_none
        hooks: dict[str, Callable[..., Any]] = {
            "<concatenate>": lambda parts: concatenate(map(str, parts)),
            "<loop>": self._loop,
            "<unpack>": _unpacked,
        }
        self.filters.update({name: _at_run_time(hook) for name, hook in hooks.items()})
        self.filters.update({"<constant>": self._constant, "<expression>": self._expression})
        self.filters.update({"<condition>": self._condition, "<switch>": self._switch})
        for name in self.filters.keys() & _PADDING:
            self.filters[name] = _at_run_time(self._size_checked(name))
        self.filters.update(as_text=str, as_bool=_same, as_number=_same, as_native=_same)
        self.filters["format"] = _at_run_time(self._format)

    @property
    def trail(self) -> Trail:
        """The trail of this thread's rendering in progress."""
        return _TRAIL.get()

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        """Call a function within the limits. An unknown macro is noted, and gives UNKNOWN."""
        self.trail.step()
        if isinstance(function, Undefined):
            self.trail.unknown_macros.setdefault(str(function._undefined_name), self.trail.position)
            for given in (*arguments, *options.values()):
                values = given if isinstance(given, list | tuple) else [given]
                self.trail.unknown_arguments.update(v.lower() for v in values if isinstance(v, str))
            return RUN_VALUE
        if _makes_a_date(function) and _any_unknown(*arguments, *options.values()):
            return RUN_VALUE
        try:
            _check_growth(getattr(function, "__name__", ""), function, arguments)
            return _sized(super().call(context, function, *arguments, **options))
        except (TypeError, ValueError):
            is_macro = isinstance(function, Macro | partial)
            if is_macro or not _any_unknown(*arguments, *options.values()):
                raise
            return RUN_VALUE

    def getitem(self, holder: Any, key: Any) -> Any:
        """Look an item up. With an unknown key on either side, there may well be one."""
        return _or_unknown(super().getitem(holder, key), holder, key)

    def getattr(self, holder: Any, name: str) -> Any:
        """Look an attribute up, or else an item."""
        return _or_unknown(super().getattr(holder, name), holder, name)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """Apply an operator, unless its result would be too large."""
        if isinstance(left, int) and isinstance(right, int):
            if left.bit_length() * (right if operator == "**" else 1) > MAX_INTEGER_BITS:
                raise LimitExceeded(f"a number is over the limit of {MAX_INTEGER_BITS} bits")
        elif operator == "*":
            for sequence, times in ((left, right), (right, left)):
                if isinstance(sequence, str | list | tuple) and isinstance(times, int):
                    check_size(len(sequence) * times)
        elif operator == "%" and isinstance(left, str):
            return _sized(_formatted(left, right))
        return _sized(super().call_binop(context, operator, left, right))

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        """Sandbox `str.format`, and refuse fields that are too wide."""
        wrapped = super().wrap_str_format(value)
        if wrapped:
            _check_fields(value.__self__)
        return wrapped

    def _format(self, text: Any, *arguments: Any, **options: Any) -> Any:
        return _formatted(str(text), options or arguments)

    def _size_checked(self, name: str) -> Callable[..., Any]:
        function: Callable[..., Any] = self.filters[name]

        def checked(value: Any, *arguments: Any, **options: Any) -> Any:
            _check_growth(name, function, (*arguments, *options.values()))
            return _sized(function(value, *arguments, **options))

        return checked

    @pass_context
    def _constant(self, context: Context, index: int) -> str:
        constant: Constant = context[_COMPILED].constants[index]
        self.trail.evaluated.add(constant.origin)
        if constant.origin.file == self.trail.file:
            text = constant.origin.kind == "text"
            self.trail.position = constant.origin.end if text else constant.origin.start
        return constant.text

    @pass_context
    def _expression(self, context: Context, value: object, index: int) -> str:
        origin: Origin = context[_COMPILED].expressions[index]
        return trace(str(value), origin) if origin.file == self.trail.file else str(value)

    def _loop(self, items: Iterable[Any], width: int) -> Iterator[Any]:
        for item in items:
            self.trail.step()
            yield _unpacked(item, width) if width else item

    @pass_context
    def _condition(self, context: Context, value: object, index: int) -> bool:
        question: Question = context[_COMPILED].questions[index]
        if question.basis is Basis.DATA and not isinstance(value, Unknown | Guess):
            return bool(value)
        natural = bool(value) != question.is_negated
        return self.trail.answer(question, natural) != question.is_negated

    @pass_context
    def _switch(self, context: Context, value: object, index: int) -> object:
        return self._condition(context, value, index) if isinstance(value, bool | Guess) else value


def _makes_a_date(function: object) -> bool:
    if isinstance(function, type):
        return issubclass(function, date)
    return isinstance(getattr(function, "__self__", None), date)


def _is_none(value: object) -> bool | Guess:
    return Guess(False, value) if isinstance(value, Unknown) else value is None


def _any_unknown(*values: object) -> bool:
    return any(isinstance(each, str) and UNKNOWN in each.lower() for each in values)


def _or_unknown(found: Any, holder: object, key: object) -> Any:
    if not isinstance(found, Undefined):
        return found
    if isinstance(holder, dict) and UNKNOWN in holder:
        return holder[UNKNOWN]
    return RUN_VALUE if _any_unknown(key) else found


def _unpacked(value: Any, width: int) -> Any:
    """An unknown value, or a row of a query, has as many parts as the template expects."""
    is_row = isinstance(value, Sized) and len(value) == 1 and isinstance(value, Iterable)
    is_unknown = _any_unknown(*value) if is_row else _any_unknown(value)
    return (RUN_VALUE,) * width if is_unknown else value


def _keeping_unknown(function: Callable[..., Any]) -> Callable[..., Any]:
    def kept(value: object, *arguments: Any, **options: Any) -> Any:
        return RUN_VALUE if _any_unknown(value) else function(value, *arguments, **options)

    return kept


def _formatted(pattern: str, values: Any) -> Any:
    """Apply `%`. A field for a number takes an unknown value as text."""
    _check_fields(pattern)
    given = values.values() if isinstance(values, dict) else [values]
    if _any_unknown(*(values if isinstance(values, tuple) else given)):
        pattern = _NUMBER_FIELD.sub(r"%\1s", pattern)
    return pattern % values


def _at_run_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """Jinja evaluates a filter of constants while compiling, unless it takes the context."""
    return pass_context(lambda _, *arguments, **options: function(*arguments, **options))


def _same(value: object) -> object:
    return value


def _sized(value: Any) -> Any:
    if isinstance(value, str | list | tuple):
        check_size(len(value))
    return value


def _check_fields(pattern: str) -> None:
    if _WIDE_FIELD.search(pattern):
        raise LimitExceeded("a format's field is wider than the limit of 999,999 characters")


def _check_growth(name: object, function: Any, arguments: tuple[Any, ...]) -> None:
    """Refuse, before it is made, a value that one call would blow up."""
    owner = getattr(function, "__self__", None)
    if name in _PADDING:
        check_size(max((each for each in arguments if isinstance(each, int)), default=0))
    elif name == "replace" and isinstance(owner, str) and len(arguments) > 1:
        check_size(owner.count(arguments[0]) * len(arguments[1]))
    elif name == "extend" and isinstance(owner, list):
        check_size(len(owner))


SANDBOX = Sandbox()


@cached(LRUCache(_CACHED_CHARACTERS, lambda compiled: compiled.length + 1), lock=Lock())
def compile_template(excerpt: Excerpt, *, steer: bool) -> CompiledTemplate:
    """Compile a template once for its content. Raises Unparsable.

    With `steer`, the trail decides the conditions that depend on how dbt is run.
    """
    instrumenter = Instrumenter(excerpt, steer=steer)
    template = _compile_tree(instrumenter.parse(SANDBOX))
    constants, expressions = tuple(instrumenter.constants), tuple(instrumenter.expressions)
    return CompiledTemplate(
        template, constants, expressions, tuple(instrumenter.questions), len(excerpt.text)
    )


@cached(LRUCache(_CACHED_TREES), key=repr, lock=Lock())
def _compile_tree(tree: nodes.Template) -> Template:
    """Compile once for all templates that differ only in their text, which the tree leaves out."""
    return SANDBOX.from_string(tree)


@contextmanager
def recording(trail: Trail) -> Iterator[None]:
    """Make `trail` that of the templates run in this block. Renderings may nest."""
    token = _TRAIL.set(trail)
    try:
        yield
    finally:
        _TRAIL.reset(token)
