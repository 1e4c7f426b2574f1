"""Edits of a template that may absorb the change, from the smallest to the broadest."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tidegate.code.dbt.instrument import Constant, Excerpt
from tidegate.code.dbt.relations import DbtRelation
from tidegate.code.dbt.source_map import source_map_of
from tidegate.code.dbt.traced import TracedSpan, plain
from tidegate.code.edits import Splice, apply_splices, disjoint
from tidegate.code.words import Words, cased_like
from tidegate.core.changes import Rename
from tidegate.patching.dbt.listings import (
    as_stars,
    listings,
    rename_argument,
    rename_arguments,
    spelt_as_listed,
    written_out,
)
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.sql import Candidate, SqlOutcome

_MAX_SINGLE_LITERALS = 8


@dataclass(frozen=True)
class RenderedStatement:
    """One distinct piece of rendered SQL, and what the SQL patcher makes of it."""

    text: str
    outcome: SqlOutcome


@dataclass(frozen=True)
class Proposals:
    """Proposes unproved edits of one template."""

    template: Excerpt
    statements: Sequence[RenderedStatement]
    strings: Sequence[Constant]
    unedited_after: Sequence[str]
    """If it asks for the changed table's columns: its SQL under the new schema."""
    calls: Mapping[str, str]
    renames: Sequence[Rename]
    table: DbtRelation
    renderer: ChangeRenderer

    def repairs(self) -> Iterator[Candidate]:
        """Edits that may absorb the change, the smallest first. Some are empty."""
        affected = [each for each in self.statements if each.outcome.splices]
        if not any(each.outcome.broad for each in affected):
            yield self._mapped([(each.text, each.outcome.splices) for each in affected])
        yield from self._ranked(broad=False)
        new_names = {each.column: each.new_name for each in self.renames}
        yield from map(Candidate, self._literal_edits(new_names))
        yield from self._past_listings()
        yield from self._ranked(broad=True)
        written = self._written_out()
        # A list of columns is worth writing out. A whole query is, only if nothing else holds.
        if not any(re.search(r"\bfrom\b", each.text, re.I) for each in written.splices):
            yield written
        if self._wrapper:
            start, end = self.template.start, self._end
            opening, closing = self._wrapper
            yield Candidate((Splice(start, start, opening), Splice(end, end, closing)), broad=True)
        yield written

    def undoings(self) -> Iterator[tuple[Splice, ...]]:
        """Edits that would take back a repair, if the template holds one."""
        yield from self._literal_edits({each.new_name: each.column for each in self.renames})
        start = self.template.start
        arguments = re.finditer(re.escape(rename_argument(self.renames)), self.template.text)
        if found := [Splice(start + each.start(), start + each.end(), "") for each in arguments]:
            yield tuple(found)
        yield from self._old_names_back()
        if self._wrapper:
            start, end = self.template.start, self._end
            opening, closing = self._wrapper
            text = self.template.text.rstrip()
            if text.startswith(opening) and text.endswith(closing):
                yield Splice(start, start + len(opening), ""), Splice(end - len(closing), end, "")

    def _old_names_back(self) -> Iterator[tuple[Splice, ...]]:
        """Put the old names back, except where the template defines the new name itself."""
        text, start = self.template.text, self.template.start
        splices = [
            Splice(start + found.start(), start + found.end(), each.column)
            for each in self.renames
            if not re.search(rf"\bas\s+\W?{re.escape(each.new_name)}\b", text, re.I)
            for found in Words([each.new_name]).find(text)
        ]
        if ordered := disjoint(splices):
            yield ordered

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
        """Carry edits of rendered SQL to the template; empty if one has no place there."""
        found: list[Splice] = []
        for text, splices in edits:
            macros = [source_map_of(each.excerpt, text) for each in self.renderer.edited_macros]
            own = [
                splice
                for splice in splices
                if not any(macro.to_source([splice]) for macro in macros)
            ]
            mapped = source_map_of(self.template, text).to_source(own)
            if mapped is None:
                return Candidate(())
            found += mapped
        return Candidate(disjoint(found))

    def _literal_edits(self, names: Mapping[str, str]) -> Iterator[tuple[Splice, ...]]:
        """Rename in the Jinja strings that are just a column's name: all of them, then each."""
        splices = disjoint(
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

    @cached_property
    def _listings(self) -> list[tuple[RenderedStatement, list[TracedSpan]]]:
        return [
            (each, listings(self.template, each.text, self.unedited_after))
            for each in (self.statements if self.unedited_after else ())
        ]

    def _past_listings(self) -> Iterator[Candidate]:
        """Let the macro list the new name, and absorb that where the column is next used."""
        edits = []
        for each, lists in self._listings:
            text = as_stars(each.text, lists)
            splices = self.renderer.engine.patch(plain(text)).splices
            edits.append((text, [spelt_as_listed(edit, each.text, lists) for edit in splices]))
        yield self._mapped(edits)
        pieces = [piece for _, lists in self._listings for piece in lists]
        arguments = list(rename_arguments(self.template, pieces, self.renames))
        rest = [
            (each.text, [edit for edit in each.outcome.splices if not _within(edit, lists)])
            for each, lists in self._listings
        ]
        yield Candidate(disjoint([*arguments, *self._mapped(rest).splices]))

    def _written_out(self) -> Candidate:
        """Replace a macro call that lists the table's columns by its SQL, with the edits."""
        found: list[Splice] = []
        for each, lists in self._listings if self.renderer.old_columns else ():
            for piece in lists:
                inside = [edit for edit in each.outcome.splices if _within(edit, [piece])]
                text = written_out(each.text, piece, inside, self.calls)
                if text is None:
                    return Candidate(())
                start, end = piece.origin.start, piece.origin.end
                found.append(Splice(start, end, self._aligned(text, start)))
            rest = [edit for edit in each.outcome.splices if not _within(edit, lists)]
            found += self._mapped([(each.text, rest)]).splices
        return Candidate(disjoint(found), broad=True)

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


def _within(edit: Splice, pieces: Sequence[TracedSpan]) -> bool:
    return any(each.start <= edit.start and edit.end <= each.end for each in pieces)
