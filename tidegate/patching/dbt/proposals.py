"""Edits of a template that may absorb the change, from the smallest to the broadest."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from tidegate.model.changes import Rename
from tidegate.patching.dbt.instrument import Constant, Excerpt
from tidegate.patching.dbt.relations import Relation
from tidegate.patching.dbt.render import Renderer
from tidegate.patching.dbt.source_map import map_splices
from tidegate.patching.dbt.traced import pieces_of, plain
from tidegate.patching.spans import Splice, apply_splices
from tidegate.patching.sql import Candidate, SqlOutcome
from tidegate.patching.words import cased_like

_MAX_SINGLE_LITERALS = 8


@dataclass(frozen=True)
class Statement:
    """One distinct piece of rendered SQL, and what the SQL patcher makes of it."""

    text: str
    outcome: SqlOutcome


@dataclass(frozen=True)
class Proposals:
    template: Excerpt
    statements: Sequence[Statement]
    strings: Sequence[Constant]
    inspected: Sequence[int]
    """Where the template asks for the changed table's columns."""
    renames: Sequence[Rename]
    table: Relation
    renderer: Renderer

    def repairs(self) -> Iterator[Candidate]:
        affected = [each for each in self.statements if each.outcome.splices]
        if not any(each.outcome.broad for each in affected):
            yield self._mapped([(each.text, each.outcome.splices) for each in affected])
        yield from self._ranked(broad=False)
        new_names = {each.column: each.new_name for each in self.renames}
        yield from map(Candidate, self._literal_edits(new_names))
        yield from self._ranked(broad=True)
        yield self._written_out()
        if self._wrapper:
            start, end = self.template.start, self._end
            opening, closing = self._wrapper
            yield Candidate((Splice(start, start, opening), Splice(end, end, closing)), broad=True)

    def undoings(self) -> Iterator[tuple[Splice, ...]]:
        """Edits that would take back a repair, if the template holds one."""
        yield from self._literal_edits({each.new_name: each.column for each in self.renames})
        if self._wrapper:
            start, end = self.template.start, self._end
            opening, closing = self._wrapper
            text = self.template.text.rstrip()
            if text.startswith(opening) and text.endswith(closing):
                yield Splice(start, start + len(opening), ""), Splice(end - len(closing), end, "")

    @property
    def _end(self) -> int:
        return self.template.start + len(self.template.text.rstrip())

    @property
    def _line_end(self) -> str:
        return "\r\n" if "\r\n" in self.template.text else "\n"

    @cached_property
    def _offers(self) -> list[tuple[str, list[Candidate]]]:
        return [
            (each.text, list(self.renderer.engine.candidates(plain(each.text))))
            for each in self.statements
            if each.outcome.splices or each.outcome.problems
        ]

    def _ranked(self, broad: bool) -> Iterator[Candidate]:
        """Every statement's first offer, then every statement's second, and so on."""
        offers = [
            (text, fitting)
            for text, found in self._offers
            if (fitting := [each.splices for each in found if each.broad == broad])
        ]
        for rank in range(max((len(found) for _, found in offers), default=0)):
            chosen = [(text, found[min(rank, len(found) - 1)]) for text, found in offers]
            yield replace(self._mapped(chosen), broad=broad)

    def _mapped(self, edits: Sequence[tuple[str, Sequence[Splice]]]) -> Candidate:
        """Empty if an edit has no place in the template."""
        found: list[Splice] = []
        for text, splices in edits:
            mapped = map_splices(self.template, text, splices)
            if mapped is None:
                return Candidate(())
            found += mapped
        return Candidate(_disjoint(found))

    def _literal_edits(self, names: Mapping[str, str]) -> Iterator[tuple[Splice, ...]]:
        """Rename in the Jinja strings that are just a column's name: all of them, then each."""
        splices = _disjoint(
            [
                Splice(each.origin.start, each.origin.end, cased_like(new, each.text, old))
                for each in self.strings
                for old, new in names.items()
                if each.text.lower() == old.lower()
            ]
        )
        if splices:
            yield splices
        if len(splices) > 1:
            yield from ((splice,) for splice in splices[:_MAX_SINGLE_LITERALS])

    def _written_out(self) -> Candidate:
        """Replace a macro call that lists the table's columns by the list, with its edits."""
        found: list[Splice] = []
        for each in self.statements if self.renderer.old_columns else ():
            rest = list(each.outcome.splices)
            for start, end, origin in pieces_of(each.text):
                text = each.text[start:end]
                inspects = any(origin.start <= at < origin.end for at in self.inspected)
                # Neither a placeholder nor a relation's name may end up in the file.
                constant = not re.search(r"tidegate_|\bfrom\b", text, re.I)
                if origin.kind == "expression" and inspects and constant:
                    inside = [edit for edit in rest if start <= edit.start and edit.end <= end]
                    rest = [edit for edit in rest if edit not in inside]
                    text = self._aligned(apply_within(text, start, inside), origin.start)
                    found.append(Splice(origin.start, origin.end, text))
            found += self._mapped([(each.text, rest)]).splices
        return Candidate(_disjoint(found), broad=True)

    def _aligned(self, text: str, offset: int) -> str:
        before = self.template.text[: offset - self.template.start].rpartition("\n")[2]
        line_break = self._line_end + re.sub(r"\S", " ", before)
        return line_break.join(filter(None, map(str.strip, text.splitlines())))

    @cached_property
    def _wrapper(self) -> tuple[str, str] | None:
        """What to put around a model that a macro writes whole and that passes columns through."""
        query = f"select * from {self.table}"
        splices = self.renderer.engine.patch(query).splices
        head, found, tail = apply_splices(query, splices).partition(str(self.table))
        if not splices or not found or tail:
            return None
        return f"{head}({self._line_end}", f"{self._line_end}) as renamed"


def apply_within(text: str, start: int, splices: Sequence[Splice]) -> str:
    """Apply splices to a text that stands at `start` of what their offsets count."""
    return apply_splices(
        text, [Splice(each.start - start, each.end - start, each.text) for each in splices]
    )


def _disjoint(splices: Sequence[Splice]) -> tuple[Splice, ...]:
    """In order and without repeats; empty if two of them collide."""
    ordered = sorted(dict.fromkeys(splices), key=lambda splice: (splice.start, splice.end))
    return () if any(one.end > two.start for one, two in pairwise(ordered)) else tuple(ordered)
