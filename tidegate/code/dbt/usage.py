"""Which macros and vars use which others, by the names in their Jinja."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from tidegate.code.dbt.calls import names_in_jinja


class Usage:
    """The uses among some definitions, each given as a name and a piece of code."""

    def __init__(self, definitions: Iterable[tuple[str, str]]) -> None:
        self._code: dict[str, list[str]] = {}
        for name, code in dict.fromkeys(definitions):
            self._code.setdefault(name, []).append(code)
        self._uses: dict[str, set[str]] = defaultdict(set)
        self._users: dict[str, set[str]] = defaultdict(set)
        for name, codes in self._code.items():
            for used in (each for code in codes for each in self.named_in(code)):
                self._uses[name].add(used)
                self._users[used].add(name)

    def named_in(self, code: str) -> set[str]:
        """The definitions that some code names in its Jinja."""
        return {name for name in names_in_jinja(code) if name in self._code}

    def leading_to(self, is_end: Callable[[str], bool]) -> set[str]:
        """The definitions whose code passes the test, and all that use those in turn."""
        ends = {name for name, codes in self._code.items() if any(map(is_end, codes))}
        return _followed(ends, self._users)

    def code_used_by(self, template: str) -> list[str]:
        """The code of the definitions that a template may use, directly or through others."""
        used = _followed(self.named_in(template), self._uses)
        return [code for name in sorted(used) for code in self._code[name]]


def _followed(start: set[str], steps: Mapping[str, set[str]]) -> set[str]:
    found, pending = set(start), list(start)
    while pending:
        fresh = steps.get(pending.pop(), set()) - found
        found |= fresh
        pending += fresh
    return found
