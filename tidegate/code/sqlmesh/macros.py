"""Replaces SQLMesh's `@variables` and `@MACROS(…)` by the SQL that they stand for, or by holes."""

import re
from collections.abc import Mapping, Sequence

from tidegate.code.dataform.evaluation import placed
from tidegate.code.embedded.text import (
    HOLE,
    VALUE,
    Chars,
    concatenations,
    generated,
    in_field,
    text_of,
    verbatim,
)
from tidegate.code.sqlmesh.syntax import INERT, inside, pieces, written
from tidegate.code.words import word_set

Variables = Mapping[str, Sequence[Chars]]
"""Each text that a variable may stand for, by its name in lower case."""

_USE = re.compile(
    rf"{INERT}|@\{{(?P<braced>\w+)\}}|(?<!@)@(?P<name>\w+)(?P<call>\()?|(?<![.\w])(?P<word>\w+)",
    re.S,
)
_PREDEFINED = re.compile(
    r"(start|end|execution|latest)_(ds|dt|date|ts|tstz|epoch|millis|hour)|runtime_stage|gateway"
    r"|this_env"
)
_LAMBDA = re.compile(r"(\w+)\s*->\s*")
_CLAUSES = word_set("with join where group_by having order_by limit")
_LIKE_FUNCTIONS = word_set(
    "and or safe_add safe_sub safe_div generate_surrogate_key haversine_distance"
)
_ENDS_AN_OUTPUT = re.compile(r"(?:\s|--[^\n]*|/\*.*?\*/)*+(?:,|from\b|\Z)", re.I | re.S)
_STARTS_AN_OUTPUT = re.compile(
    r"(?:\bselect|\bdistinct|,|\A)(?:\s|--[^\n]*|/\*.*?\*/)*\Z", re.I | re.S
)
_TAKES_A_TABLE = re.compile(r"\b(?:from|join)\s*\Z", re.I)
_STARTS_A_QUERY = re.compile(
    r"(?:;|\b(?:as|from|join|in)\s*\(|\bunion(?:\s+all)?)(?:\s|--[^\n]*)*\Z", re.I
)
_LOOK_BACK = 200


class MacroExpander:
    """Expands spans of one file's text."""

    def __init__(self, text: str) -> None:
        self._text = text

    def expand(self, span: range, variables: Variables, item: str = "") -> list[Chars]:
        """Each text that the span can give. `item` is a lambda's name, which needs no `@`."""
        parts: list[Sequence[Chars]] = []
        kept = position = span.start
        while use := _USE.search(self._text, position, span.stop):
            position = use.end()
            name = (use["braced"] or use["name"] or use["word"] or "").lower()
            if not name or (use["word"] and name != item):
                continue
            parts.append([self._verbatim(range(kept, use.start()))])
            if use["call"]:
                arguments = inside(self._text, position - 1)
                position = arguments.stop + 1
                parts.append(
                    self._call(name, range(use.start(), position), arguments, variables, item)
                )
            else:
                parts.append(self._variable(name, use, variables))
            kept = position
        return concatenations([*parts, [self._verbatim(range(kept, span.stop))]])

    def _verbatim(self, span: range) -> Chars:
        return verbatim(self._text[span.start : span.stop], span.start)

    def _variable(self, name: str, use: re.Match[str], variables: Variables) -> list[Chars]:
        unknown = generated(VALUE if _PREDEFINED.fullmatch(name) else HOLE, use.start())
        options = variables.get(name) or [unknown]
        is_in_a_name = use["braced"] or re.match(r"\w", self._text[use.start() - 1 : use.start()])
        if is_in_a_name or self._text.startswith(".", use.end()):
            options = [generated(text_of(each).strip("'"), use.start()) for each in options]
        place = self._verbatim(range(*use.span()))
        return [in_field(place, placed(each, use.start())) for each in options]

    def _call(
        self, name: str, whole: range, span: range, variables: Variables, item: str
    ) -> list[Chars]:
        arguments = list(pieces(self._text, span, ","))
        if name in _CLAUSES:
            return [generated(name.replace("_", " "), whole.start)]
        if name == "if" and len(arguments) > 1:
            branches = [c for each in arguments[1:3] for c in self.expand(each, variables, item)]
            return branches if len(arguments) > 2 else [*branches, *self._left_out(whole)]
        if name == "var" and arguments:
            known = variables.get(written(self._text, arguments[0]).strip("'").lower())
            default = self.expand(arguments[1], variables, item) if arguments[1:] else []
            options = [placed(each, whole.start) for each in known or default]
            return options or [generated(VALUE, whole.start)]
        if name == "each" and len(arguments) == 2:
            return self._each(whole, arguments[0], arguments[1], variables)
        if name in _LIKE_FUNCTIONS or self._is_an_operand(whole, span):
            head = generated(f"macro_{name}(", whole.start)
            return [
                (*head, *each, *generated(")", span.stop))
                for each in self.expand(span, variables, item)
            ]
        return [self._hole(whole)]

    def _hole(self, call: range) -> Chars:
        return in_field(self._verbatim(call), generated(HOLE, call.start))

    def _left_out(self, whole: range) -> list[Chars]:
        """What stands for an `@IF` that gives nothing. SQLMesh then tidies the clause itself."""
        is_clause = re.match(
            r"@if\([^,]*,\s*(where|and|or|limit)\b", self._text[whole.start :], re.I
        )
        return [()] if is_clause else []

    def _each(
        self, whole: range, items: range, function: range, variables: Variables
    ) -> list[Chars]:
        head = _LAMBDA.match(self._text, function.start)
        lists = self.expand(items, variables)
        listed = text_of(lists[0]).strip()
        if not head or len(lists) > 1 or not listed.startswith(("[", "(")):
            return [self._hole(whole)]
        name, body = head[1].lower(), range(head.end(), function.stop)
        parts: list[Sequence[Chars]] = []
        for item in pieces(listed, inside(listed, 0), ","):
            value = generated(written(listed, item), whole.start)
            # One item may be written several times over, so no edit goes into the body.
            texts = self.expand(body, {**variables, name: [value]}, name)
            parts += (
                [generated(", ", whole.start)],
                [generated(text_of(e), whole.start) for e in texts],
            )
        return concatenations(parts[1:])

    def _is_an_operand(self, whole: range, arguments: range) -> bool:
        """Whether a macro of the project stands for one value that is made from its arguments.

        A whole output may be named after its argument, and a string may be the name of a column.
        """
        before = self._text[max(0, whole.start - _LOOK_BACK) : whole.start]
        is_output = _STARTS_AN_OUTPUT.search(before) and _ENDS_AN_OUTPUT.match(
            self._text, whole.stop
        )
        is_statement = _STARTS_A_QUERY.search(before)
        takes_names = re.search(r"['\[]|->|:=", written(self._text, arguments))
        return not (is_output or is_statement or takes_names or _TAKES_A_TABLE.search(before))
