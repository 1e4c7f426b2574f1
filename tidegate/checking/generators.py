"""Macros such as `date_spine`, which write a query from what the warehouse answers."""

import re
from collections.abc import Sequence
from dataclasses import replace

from tidegate.checking.definitions import tokens
from tidegate.checking.shapes import digest
from tidegate.code.dbt.render import Model

_EXPRESSION = re.compile(r"{{.*?}}", re.S)
_READS = re.compile(r"\b(ref|source|var|this)\b")
_CALLS_A_TABLE = re.compile(r"\b(ref|source)\s*\(")


def with_stand_in(model: Model, failed_at: int, macros: Sequence[str]) -> Model | None:
    """The model with a table in place of the call that failed, so that the rest can be compared.

    Only for a call that is a whole query, made from literals alone. The table's name changes with
    the call and with the code of its `macros`.
    """
    text, at = model.excerpt.text, failed_at - model.excerpt.start
    call = next((each for each in _EXPRESSION.finditer(text) if each.end() > at), None)
    if call is None or call.start() > at or any(map(_CALLS_A_TABLE.search, macros)):
        return None
    before, after = tokens(text[: call.start()]), tokens(text[call.end() :])
    is_query = before[-1:] in ([], ["("], ["}"]) and after[:1] in ([], [")"])
    if not is_query or _READS.search(call[0]) or "{% set" in text or "select" in call[0].lower():
        return None
    query = f"select * from t{digest(tokens(call[0]), [tokens(each) for each in macros])}"
    edited = text[: call.start()] + query.ljust(len(call[0])) + text[call.end() :]
    return replace(model, excerpt=replace(model.excerpt, text=edited))
