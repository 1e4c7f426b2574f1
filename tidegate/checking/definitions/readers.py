"""Finds which definitions read which, and renders one only if its text does not show that."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from tidegate.checking.definitions.model import Definitions, Key
from tidegate.code.dbt.calls import HOLE, fits, may_read_any_table, table_calls
from tidegate.code.words import words_in
from tidegate.core.cores import on_two_cores
from tidegate.core.table_name import TableName

WORTH_A_FORK = 32
"""How many definitions take longer to render than a second process takes to start."""
_WORD = re.compile(r"\w+")
# A quote, or FROM or JOIN with any earlier tables of the list and the qualifiers.
_BEFORE_A_TABLE = (
    r"""(["'`\[]|\b(from|join)\s+([^\s,]+(\s+\w+){0,2}\s*,\s*){0,9}([\w."`-]|{{[^{}]*}})*?\b)"""
)


class Readers:
    """The graph of a branch's definitions, which grows as more of them turn out to matter.

    `reaching` adds to some names those of the macros and vars that use them.
    """

    def __init__(
        self, base: Definitions, branch: Definitions, reaching: Callable[[set[str]], set[str]]
    ) -> None:
        self._base, self._branch, self._reaching = base, branch, reaching
        self._resolved: dict[Key, Key | None] = {}
        self._readers: dict[Key, set[Key]] = defaultdict(set)
        self._inputs: dict[Key, dict[Key, Key]] = defaultdict(dict)
        self._rendered: set[Key] = set()
        for key, each in branch.definitions.items():
            self.link(key, each.refs())

    def resolve(self, name: Key) -> Key | None:
        """The definition of a table that SQL names, on the branch or else on the base."""
        if name not in self._resolved:
            self._resolved[name] = self._branch.resolve(name) or self._base.resolve(name)
        return self._resolved[name]

    def link(self, reader: Key, names: Iterable[Key]) -> None:
        """Note that a definition reads the tables of these names."""
        for name in names:
            if (key := self.resolve(name)) and key != reader:
                self._readers[key].add(reader)
                self._inputs[reader][name] = key

    def of(self, key: Key) -> set[Key]:
        """The definitions that are known to read this one."""
        return self._readers[key]

    def inputs(self, reader: Key) -> dict[Key, Key]:
        """What a definition is known to read, by the names that it uses."""
        return self._inputs[reader]

    def in_order(self, keys: Iterable[Key]) -> list[Key]:
        """These and all downstream of them, each after what it reads unless they form a cycle."""
        finished: list[Key] = []
        seen: set[Key] = set()
        path: list[tuple[Key, Iterator[Key]]] = [((), iter(sorted(keys, reverse=True)))]
        while path:
            reader = next((each for each in path[-1][1] if each not in seen), None)
            if reader is None:
                finished.append(path.pop()[0])
            else:
                seen.add(reader)
                path.append((reader, iter(sorted(self._readers[reader], reverse=True))))
        return finished[-2::-1]

    def find_hidden(self, keys: set[Key], settled: set[Key]) -> None:
        """Render those that may read these tables by no literal `ref`, and link what they read.

        The `settled` ones are passed over.
        """
        if not keys:
            return
        names = {key: self._names_of(key) for key in keys}
        everything = set().union(*names.values())
        # A macro finds a table by the name that `ref` or `source` takes.
        called = {key[-1] for key in keys} | {e for name in everything for e in self._sources[name]}
        called |= {_unversioned(each) for each in called}
        suspects = self._spelling(self._reaching(called) - everything)
        for pattern, readers in self._computing.items():
            if any(fits(pattern, name) for name in everything):
                suspects |= readers
        for key, own in names.items():
            spelling = self._spelling(own) - self._readers[key] - suspects - settled
            suspects |= {each for each in spelling if self._spells_table(each, own)}
        fresh = sorted(suspects - self._rendered - settled)
        self._rendered.update(fresh)
        found = on_two_cores(self._reads_of, fresh, at_least=WORTH_A_FORK)
        for reader, reads in zip(fresh, found, strict=True):
            self.link(reader, reads)

    def _reads_of(self, reader: Key) -> list[Key]:
        return self._branch.definitions[reader].body.reads

    @property
    def computing(self) -> set[Key]:
        """The definitions that compute the name of a table."""
        return set().union(*self._computing.values())

    def naming(self, names: set[str]) -> set[Key]:
        """The definitions that spell one of these names, or use a macro or a var that does."""
        return self._spelling(self._reaching(names)) if names else set()

    def _spells_table(self, reader: Key, names: set[str]) -> bool:
        """Whether a name may stand for a table here. Plain SQL is parsed already, so it counts."""
        definition = self._branch.definitions[reader]
        as_table = rf"{_BEFORE_A_TABLE}({'|'.join(map(re.escape, sorted(names)))})\b"
        return definition.kind == "ddl" or bool(re.search(as_table, definition.words, re.I))

    def _names_of(self, key: Key) -> set[str]:
        """The words by which code may name a table: its model's, its own, or a source's."""
        definition = self._branch.definitions.get(key) or self._base.definitions[key]
        table = TableName.parse(definition.table()).table.lower()
        return {key[-1], _unversioned(key[-1]), table, *self._sources[table]}

    def _spelling(self, names: set[str]) -> set[Key]:
        words = _WORD.findall(" ".join(names).lower())
        return {key for word in words for key in self._by_word.get(word, ())}

    @cached_property
    def _by_word(self) -> dict[str, list[Key]]:
        found = defaultdict(list)
        for key, each in self._branch.definitions.items():
            for word in words_in(each.words):
                found[word].append(key)
        return found

    @cached_property
    def _computing(self) -> dict[str, set[Key]]:
        """The definitions that compute a table's name, by the pattern of that name."""
        found = defaultdict(set)
        for key, each in self._branch.definitions.items():
            for call in table_calls(each.words):
                if call.is_computed:
                    found[call.arguments[-1]].add(key)
            if may_read_any_table(each.words):
                found[HOLE].add(key)
        return found

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        """The names of the sources, by the name of the table that each stands for."""
        found = defaultdict(list)
        for key, each in self._branch.definitions.items():
            if each.kind == "source":
                found[TableName.parse(each.table()).table.lower()].append(key[-1])
        return found


def _unversioned(name: str) -> str:
    return re.sub(r"_v\d+$", "", name)
