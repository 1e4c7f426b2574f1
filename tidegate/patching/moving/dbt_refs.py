"""Gives the calls of dbt's `ref` a model's new name."""

import re
from collections.abc import Iterator

from tidegate.code.dbt.calls import table_calls
from tidegate.code.edits import Splice

METHOD = "Each `ref` to the model has its new name."
_STRING = re.compile(r"""["']([^"'\\]*)\\?["']""")


def renamed_refs(text: str, package: str, old: str, new: str) -> Iterator[Splice]:
    """Edit each `ref` to a node of this package, and each use of the node's unique id."""
    for call in table_calls(text):
        if call.arguments == (old,):
            strings = list(_STRING.finditer(text, call.start, call.end))
            name = next((each for each in reversed(strings) if each[1] == old), None)
            if name and all(e[1] == package for e in strings if e.start() < name.start()):
                yield Splice(*name.span(1), new)
    unique_id = rf"\b(?:model|seed|snapshot)\.{re.escape(package)}\.({re.escape(old)})\b"
    yield from (Splice(*each.span(1), new) for each in re.finditer(unique_id, text))
