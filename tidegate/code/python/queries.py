"""The texts of a module that must keep their meaning, and which of them are SQL."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tidegate.code.embedded.jinja import expand
from tidegate.code.embedded.text import Chars, spell
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.program import params_of
from tidegate.code.python.recognition import is_statement
from tidegate.code.python.values import Use

_WHOLE_TABLE = re.compile(
    r"\s*select\s+((?:\w+\.)?\*)\s+from\s+[^\s,(]+(?:\s+(?:as\s+)?\w+)??"
    r"(?:\s+(?:where|order|limit)\b(?!.*\b(?:union|except|intersect)\b)[^;]*)?[\s;]*",
    re.I | re.S,
)


@dataclass(frozen=True)
class Found:
    use: Use
    chars: Chars
    is_sql: bool


def texts_of(module: Interpreter) -> Iterator[Found]:
    for use in module.trace.uses:
        # A query that is imported whole is patched where it is written.
        if not use.text.is_imported and is_statement(use.text.string):
            params = params_of(use.call, module.trace.calls) if "{{" in use.text.string else {}
            for chars in expand(use.text.chars, params):
                yield Found(use, chars, is_sql=True)
        elif use.role != "unused":
            yield Found(use, use.text.chars, is_sql=False)


def without_star(chars: Chars) -> Chars | None:
    """`select 1 from t where ...` for a query that gives some rows of one table, whole."""
    if not (found := _WHOLE_TABLE.fullmatch(spell(chars))):
        return None
    start, end = found.span(1)
    return (*chars[:start], chars[start]._replace(value="1", quoting=None), *chars[end:])
