"""Edits of a template that may absorb the change, from the smallest to the broadest."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from tidegate.code.dbt.traced import Excerpt, plain
from tidegate.code.edits import Splice, apply_splices, disjoint, line_end
from tidegate.code.words import Words, cased_like
from tidegate.patching.dbt.listings import Listings, rename_argument
from tidegate.patching.dbt.one_relation import OneRelation
from tidegate.patching.dbt.rendered import RenderedTemplate
from tidegate.patching.sql.edits import Candidate

_MAX_SINGLE_LITERALS = 8


class Proposals:
    """Proposes unproved edits of one template."""

    def __init__(self, before: RenderedTemplate) -> None:
        self._before = before
        self.template = before.excerpt
        self.statements = before.statements
        self.renderer = before.renderer
        self.listings = Listings(before)

    def repairs(self) -> Iterator[Candidate]:
        """Edits that may absorb the change, the smallest first. Some are empty."""
        affected = [each for each in self.statements if each.outcome.splices]
        if not any(each.outcome.broad for each in affected):
            yield self._before.mapped([(each.text, each.outcome.splices) for each in affected])
        yield from self._ranked(broad=False)
        new_names = {each.column: each.new_name for each in self.renderer.request.renames}
        yield from map(Candidate, self._literal_edits(new_names))
        yield Candidate(self.listings.doubled_literals())
        shared = OneRelation(self.template, self.statements, self.renderer, self._before.calls)
        yield from shared.at_each_use()
        arguments = next(self._literal_edits(new_names), ())
        yield from self.listings.renamed_in_arguments(arguments)
        yield from self.listings.merged_unions()
        yield from self.listings.past_listings()
        yield from self._ranked(broad=True)
        yield from shared.at_the_table()
        yield from shared.as_a_subquery()
        written = self.listings.written_out()
        # A list of columns is worth writing out. A whole query is, only if nothing else holds.
        is_query = any(re.search(r"\bfrom\b", each.text, re.I) for each in written.splices)
        if not is_query:
            yield written
        if self._wrapper:
            start, end = self.template.start, self._end
            opening, closing = self._wrapper
            yield Candidate((Splice(start, start, opening), Splice(end, end, closing)), broad=True)
        yield from self.listings.renamed_unions()
        # Without the macro's casts, the branches of a union may no longer agree on a type.
        if is_query and not any(each.lacks_types for each in self._before.variants):
            yield written

    def undoings(self) -> Iterator[tuple[Splice, ...]]:
        """Edits that would take back a repair, if the template holds one."""
        text, start = self.template.text, self.template.start
        renames = self.renderer.request.renames
        old_names = {each.new_name: each.column for each in renames}
        yield from self.listings.undoings(next(self._literal_edits(old_names), ()))
        yield from self._literal_edits(old_names)
        arguments = re.finditer(re.escape(rename_argument(renames)), text)
        if found := [Splice(*each.span(), "").shifted(start) for each in arguments]:
            yield tuple(found)
        # The old names go back, except where the template defines the new name itself.
        names = [
            Splice(*use.span(), each.column).shifted(start)
            for each in renames
            if not re.search(rf"\bas\s+\W?{re.escape(each.new_name)}\b", text, re.I)
            for use in Words([each.new_name]).find(text)
        ]
        if ordered := disjoint(names):
            yield ordered
        if self._wrapper:
            (opening, closing), end = self._wrapper, self._end
            if text.startswith(opening) and text.rstrip().endswith(closing):
                yield Splice(start, start + len(opening), ""), Splice(end - len(closing), end, "")

    @property
    def _end(self) -> int:
        return self.template.start + len(self.template.text.rstrip())

    @cached_property
    def _offers(self) -> list[tuple[str, list[Candidate]]]:
        return [
            (each.text, list(self.renderer.engine.candidates(plain(each.text))))
            for each in self.statements
            if not each.outcome.is_clear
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
            yield replace(self._before.mapped(chosen), broad=broad)

    def _literal_edits(self, names: Mapping[str, str]) -> Iterator[tuple[Splice, ...]]:
        """Rename in the Jinja strings that are just a column's name: all of them, then each."""
        found = [
            Splice(each.origin.start, each.origin.end, cased_like(new, each.text, old))
            for each in self._before.strings
            for old, new in names.items()
            if each.text.lower() == old.lower()
        ]
        if splices := disjoint(found):
            yield splices
        if len(splices) > 1:
            yield from ((splice,) for splice in splices[:_MAX_SINGLE_LITERALS])

    @cached_property
    def _wrapper(self) -> tuple[str, str] | None:
        """What to put around a model that a macro writes whole and that passes columns through."""
        table, ending = str(self.renderer.resolver.target()), line_end(self.template.text)
        query = f"select * from {table}"
        splices = self.renderer.engine.patch(query).splices
        head, found, tail = apply_splices(query, splices).partition(table)
        if not splices or not found or tail:
            return None
        return f"{head}({ending}", f"{ending}) as renamed"


def spliced(excerpt: Excerpt, splices: Sequence[Splice]) -> Excerpt:
    """The excerpt with splices made whose offsets count from the start of its file."""
    text = apply_splices(excerpt.text, [each.shifted(-excerpt.start) for each in splices])
    return replace(excerpt, text=text)
