"""Expands Jinja outside dbt into each text that it can give. Nothing is executed."""

import re
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

from jinja2 import nodes

from tidegate.code.embedded.jinja_syntax import MAX_NESTING, Part, Tag, is_template, parse
from tidegate.code.embedded.jinja_values import (
    NUMBER,
    UNKNOWN,
    Evaluator,
    OneOf,
    parse_expression,
    parse_tag,
)
from tidegate.code.embedded.text import (
    HOLE,
    MAX_VARIANTS,
    Chars,
    TooComplex,
    generated,
    in_field,
    joined,
    text_of,
)

Params = Mapping[str, Sequence[Chars]]
Loader = Callable[[str], str | None]
"""Gives the text of a template that another one includes or imports; None if it is unknown."""
Names = dict[str, Any]

MAX_STEPS = 200_000
_CERTAIN_VALUE = re.compile(
    r"((prev_|next_|yesterday_|tomorrow_)?(ds|ts|execution_date)(_nodash\w*)?|logical_date|run_id"
    r"|data_interval_(start|end)|macros\.(ds_add|ds_format|datetime))\b"
)
_SILENT_TAGS = ("do", "raw", "block", "autoescape")
_CHANGED_IN_PLACE = re.compile(r"(\w+)[\w.\[\]'\"]*\.(?:append|extend|insert|update|pop|remove)\(")


def expand(chars: Chars, params: Params, load: Loader | None = None) -> list[Chars]:
    """List the texts that the template can give; past a limit, enough to take every branch.

    Whatever is not a constant becomes a hole. A macro or a block that the template defines and
    never prints gives texts of its own. Raises TooComplex.
    """
    if not is_template(text_of(chars)):
        return [chars]
    given = {name: OneOf(name, tuple(options)) for name, options in params.items() if options}
    template = _Template(cache(partial(_loaded, load)))
    try:
        texts = template.variants(parse(chars), {"params": given})
        for tag in list(template.defined):
            if not _is_printed(tag, texts):
                texts += template.variants(tag.body, {"params": given})
    except RecursionError as error:
        raise TooComplex("Its Jinja is nested past the limit of Python's own stack.") from error
    return list(dict.fromkeys(texts))


def _is_printed(tag: Tag, texts: Sequence[Chars]) -> bool:
    """Whether any of the texts holds a block's own text."""
    starts = {part[0].start for part in tag.body if isinstance(part, tuple) and part}
    return any(char.start in starts and char.end > char.start for each in texts for char in each)


def _loaded(load: Loader | None, name: str, offset: int) -> list[Part] | None:
    """Another file's template. It cannot be edited from here, and findings are put at `offset`."""
    text = load(name) if load else None
    return None if text is None else parse(generated(text, offset))


@dataclass
class _Template:
    """What all the runs of one template share."""

    load: Callable[[str, int], list[Part] | None]
    defined: dict[Tag, None] = field(default_factory=dict)
    """Its own macros and blocks, in order."""
    steps: int = 0

    def variants(self, parts: list[Part], names: Names) -> list[Chars]:
        """Run it with each set of answers to its open questions."""
        texts: list[Chars] = []
        taken: set[tuple[Tag, str, int]] = set()
        pending: deque[tuple[list[int], tuple[Tag, str, int] | None]] = deque([([], None)])
        while pending:
            given, branch = pending.popleft()
            if len(texts) >= MAX_VARIANTS and branch in taken:
                continue
            run = _Run(self, given)
            texts.append(run.render(parts, dict(names)))
            answers = [asked.answer for asked in run.asked]
            for index, (tag, question, answer, count) in enumerate(run.asked):
                taken.add((tag, question, answer))
                others = range(1, count) if index >= len(given) else ()
                pending += [([*answers[:index], n], (tag, question, n)) for n in others]
        return texts

    def spend(self, steps: int) -> None:
        """Count work against the limit."""
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise TooComplex(f"Its Jinja runs past the limit of {MAX_STEPS:,} steps.")


class _Asked(NamedTuple):
    """An open question, where a run met it, and which of its options it was given."""

    tag: Tag
    question: str
    answer: int
    options: int


class _Run:
    """One run of a template. Its first open questions get the `given` answers, the rest 0."""

    def __init__(self, template: _Template, given: Sequence[int]) -> None:
        self.asked: list[_Asked] = []
        self._template = template
        self._given = given
        self._answers: dict[tuple[str, int], int] = {}
        self._assignments: Counter[str] = Counter()
        self._depth = 0

    def render(self, parts: list[Part], names: Names) -> Chars:
        """The text that these parts give."""
        self._template.spend(len(parts))
        pieces = [self._tag(part, names) if isinstance(part, Tag) else part for part in parts]
        return joined(pieces)

    def _tag(self, tag: Tag, names: Names) -> Chars:
        if changed := _CHANGED_IN_PLACE.search(tag.code):
            _forget(names.get(changed[1]))
        match tag.word:
            case "":
                return self._output(tag, names)
            case "if" | "elif" | "else":
                return self._branch(tag, names)
            case "for":
                return self._loop(tag, names)
            case "include":
                return self._include(tag, names)
            case "set":
                self._assign(tag, names)
            case "macro":
                self._define(tag, names)
            case "import" | "from":
                self._import(tag, names)
            case word if word not in _SILENT_TAGS:
                return generated(f" {HOLE} ", tag.start)
        return ()

    def _evaluator(self, tag: Tag, names: Names) -> Evaluator:
        return Evaluator(tag, names, partial(self._choose, tag), trusts_constants=self._depth > 0)

    def _choose(self, tag: Tag, question: str, options: int) -> int:
        # A question is a new one once a name in it has been given another value.
        key = question, sum(n for name, n in self._assignments.items() if repr(name) in question)
        if key not in self._answers:
            index = len(self.asked)
            self._answers[key] = self._given[index] if index < len(self._given) else 0
            self.asked.append(_Asked(tag, question, self._answers[key], options))
        return self._answers[key]

    def _output(self, tag: Tag, names: Names) -> Chars:
        evaluator = self._evaluator(tag, names)
        value = evaluator.value(parse_expression(tag.code))
        if value is UNKNOWN and _CERTAIN_VALUE.match(tag.code):
            value = NUMBER
        return in_field(tag.source, evaluator.text(value))

    def _branch(self, tag: Tag, names: Names) -> Chars:
        if tag.word == "else" or self._evaluator(tag, names).is_true(parse_expression(tag.code)):
            return self.render(tag.body, names)
        return self._branch(tag.otherwise, names) if tag.otherwise else ()

    def _loop(self, tag: Tag, names: Names) -> Chars:
        header = parse_tag(f"{{% for {tag.code} %}}{{% endfor %}}")
        items = self._evaluator(tag, names).value(header.iter) if header else UNKNOWN
        if isinstance(items, dict):
            items = [generated(str(key), tag.start) for key in items]
        if tag.otherwise and self._choose(tag, f"empty {tag.code}", 2):
            return self._branch(tag.otherwise, names)
        if isinstance(items, list) and header.test:
            items = [each for each in items if self._passes(tag, header, each, dict(names))]
        if not (isinstance(items, list) and items):
            # Two turns show what stands between one and the next.
            items = [UNKNOWN] * (1 + tag.mentions("loop."))
        turns = []
        for index, item in enumerate(items):
            place = {"index": index + 1, "index0": index, "first": index == 0}
            inner = {**names, "loop": {**place, "last": index == len(items) - 1}}
            self._bind(header.target if header else None, _as_item(item), inner)
            turns.append(self._nested(tag.body, inner))
        return joined(turns)

    def _passes(self, tag: Tag, header: Any, item: Any, names: Names) -> bool:
        self._bind(header.target, item, names)
        return replace(self._evaluator(tag, names), trusts_constants=True).is_true(header.test)

    def _nested(self, parts: list[Part], names: Names) -> Chars:
        if self._depth >= MAX_NESTING:
            raise TooComplex(f"Its Jinja is nested past the limit of {MAX_NESTING} levels.")
        self._depth += 1
        chars = self.render(parts, names)
        self._depth -= 1
        return chars

    def _assign(self, tag: Tag, names: Names) -> None:
        if tag.opens_a_block:
            self._define_block(tag, names)
        elif assignment := parse_tag(f"{{% set {tag.code} %}}"):
            value = self._evaluator(tag, names).value(assignment.node)
            if isinstance(assignment.node, nodes.Const):
                # Only such a string is edited: one in a list may have uses that do not show.
                value = tag.string(assignment.node.value) or value
            is_date = value is UNKNOWN and _CERTAIN_VALUE.match(tag.code.partition("=")[2].strip())
            self._bind(assignment.target, NUMBER if is_date else value, names)

    def _define_block(self, tag: Tag, names: Names) -> None:
        self._note_definition(tag)
        chars = self.render(tag.body, names)
        self._bind(nodes.Name(re.split(r"\W", tag.code)[0], "store"), chars, names)

    def _bind(self, target: Any, value: Any, names: Names) -> None:
        if isinstance(target, nodes.Name):
            names[target.name] = value
        if isinstance(target, nodes.Name | nodes.NSRef):
            self._assignments[target.name] += 1
        elif isinstance(target, nodes.Tuple):
            fits = isinstance(value, list) and len(value) == len(target.items)
            for index, item in enumerate(target.items):
                self._bind(item, value[index] if fits else UNKNOWN, names)

    def _define(self, tag: Tag, names: Names) -> None:
        self._note_definition(tag)
        if header := parse_tag(f"{{% macro {tag.code} %}}{{% endmacro %}}"):
            names[header.name] = partial(self._call, tag, header, names)

    def _note_definition(self, tag: Tag) -> None:
        is_own = tag.source[0].end > tag.start
        self._template.defined.update({tag: None} if is_own else {})

    def _call(self, tag: Tag, header: Any, names: Names, values: list[Any], given: Names) -> Chars:
        parameters = [each.name for each in header.args]
        defaults = map(self._evaluator(tag, names).value, reversed(header.defaults))
        inner = names | dict.fromkeys(parameters, UNKNOWN)
        inner |= zip(reversed(parameters), defaults, strict=False)
        inner |= zip(parameters, values, strict=False)
        self._assignments.update(parameters)
        inner |= given
        return self._nested(tag.body, inner | {name: _as_item(inner[name]) for name in parameters})

    def _other_template(self, tag: Tag) -> tuple[Any, list[Part] | None]:
        node = parse_tag(f"{{% {tag.word} {tag.code} %}}")
        is_named = node and isinstance(node.template, nodes.Const)
        return node, self._template.load(str(node.template.value), tag.start) if is_named else None

    def _include(self, tag: Tag, names: Names) -> Chars:
        parts = self._other_template(tag)[1]
        return self._nested(parts, dict(names)) if parts else generated(f" {HOLE} ", tag.start)

    def _import(self, tag: Tag, names: Names) -> None:
        node, parts = self._other_template(tag)
        exported: Names = {}
        self._nested(parts or [], exported)
        if isinstance(node, nodes.Import):
            names[node.target] = exported
        for item in node.names if isinstance(node, nodes.FromImport) else ():
            name, alias = item if isinstance(item, tuple) else (item, item)
            names[alias] = exported.get(name, UNKNOWN)


def _as_item(value: Any) -> Any:
    """Mark a text as one of several that a loop's variable or a macro's parameter takes."""
    if isinstance(value, tuple):
        return tuple(char._replace(kind="item") for char in value)
    return value


def _forget(changed: Any) -> None:
    """Let a list or a dict that a method changes hold what is unknown as well."""
    if isinstance(changed, list) and UNKNOWN not in changed:
        changed.append(UNKNOWN)
    elif isinstance(changed, dict):
        changed.update(dict.fromkeys([*changed, HOLE], UNKNOWN))
