"""Finds the code that a call may run, by names alone, so that its spelling can be searched."""

import re
from collections import defaultdict
from collections.abc import Iterable

_WORD = re.compile(r"[A-Za-z_$][\w$]*")


class Helpers:
    """Functions, macros and constants, each under its name in lower case."""

    def __init__(self, definitions: Iterable[tuple[str, str]]) -> None:
        self._code: dict[str, list[str]] = defaultdict(list)
        for name, code in definitions:
            self._code[name.lower()].append(code)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._code

    def reached_by(self, code: str) -> str:
        """The definitions of the words in some code, and those of the words in them."""
        found, seen = [code], set()
        for each in found:
            for word in dict.fromkeys(_WORD.findall(each.lower())):
                if word not in seen:
                    seen.add(word)
                    found += self._code.get(word, ())
        return "\n".join(found[1:])
