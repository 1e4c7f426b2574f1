"""Edits of a template that may absorb the change, also where a macro lists the columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from tidegate.code.dbt.manifest import BUILT_IN
from tidegate.code.dbt.traced import (
    Constant,
    Excerpt,
    Origin,
    TracedSpan,
    TracedStr,
    plain,
    source_map_of,
    traced_spans,
)
from tidegate.code.edits import Splice, apply_splices, disjoint, line_end
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.words import Words, cased_like
from tidegate.core.changes import Drop, Rename
from tidegate.patching.dbt.one_relation import OneRelation
from tidegate.patching.dbt.rendered import RenderedStatement, RenderedTemplate
from tidegate.patching.dbt.unions import CLOSING, Union, read_union, wrappers_in
from tidegate.patching.sql import SqlPatcher
from tidegate.patching.sql.edits import Candidate

_MAX_SINGLE_LITERALS = 8
# An item of a list, or a mapping's key with its value.
_ENTRY = re.compile(r"""(['"])\w+\1(?:\s*:\s*(?:'[^']*'|"[^"]*"|[\w.]+(?:\(\))?))?(?=\s*[],}])""")
_STRING_OR_FILLER = re.compile(
    r"""(?P<string>'(?:[^'\\]|\\.)*'|"[^"]*"|`[^`]*`)|(?:[ \t]|--[^\n]*|/\*(?!\+).*?\*/)+""", re.S
)
_STAR_CALL = re.compile(r"\bstar\s*\((.*?[^\s,])[\s,]*\)\s*-?}}\Z", re.S)
# Our stand-ins for these write what dbt's own macros write. The others' SQL is made up.
_FAITHFUL = {"cast(", " as ", ")", "'"}
_TYPE_MACROS = {
    "text": "string",
    "timestamp": "timestamp",
    "float": "float",
    "numeric(28, 6)": "numeric",
    "bigint": "bigint",
    "integer": "int",
    "boolean": "boolean",
}


class Proposals:
    """Proposes unproved edits of one template."""

    def __init__(self, before: RenderedTemplate) -> None:
        self._before = before
        self.template = before.excerpt
        self.statements = before.statements
        self.renderer = before.renderer

    def repairs(self) -> Iterator[Candidate]:
        """Edits that may absorb the change, the smallest first. Some are empty."""
        affected = [each for each in self.statements if each.outcome.splices]
        if not any(each.outcome.broad for each in affected):
            yield self._mapped([(each.text, each.outcome.splices) for each in affected])
        yield from self._ranked(broad=False)
        new_names = {each.column: each.new_name for each in self.renderer.request.renames}
        yield from map(Candidate, self._literal_edits(new_names))
        yield Candidate(self._doubled_literals())
        shared = OneRelation(self.template, self.statements, self.renderer, self._before.calls)
        yield from shared.at_each_use()
        yield from self._merged_unions()
        yield from self._past_listings()
        yield from self._ranked(broad=True)
        yield from shared.at_the_table()
        yield from shared.as_a_subquery()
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
        text, start = self.template.text, self.template.start
        renames = self.renderer.request.renames
        unwrapped = [Splice(*span, "").shifted(start) for span in wrappers_in(text)]
        if undone := disjoint([*unwrapped, *self._undoubled_literals()]):
            yield undone
        yield from self._literal_edits({each.new_name: each.column for each in renames})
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
    def _strings(self) -> list[Constant]:
        return [each for each in self._before.constants if each.origin.kind == "string"]

    @cached_property
    def _unedited_after(self) -> list[str]:
        """If it asks for the changed table's columns: its SQL under the new schema."""
        before = self._before
        variants = before.complete if before.inspected else ()
        after = (self.renderer.render_after(before.model, each.trail.forced) for each in variants)
        return [text for each in after for text in each.statements]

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
            yield replace(self._mapped(chosen), broad=broad)

    def _mapped(self, edits: Sequence[tuple[str, Sequence[Splice]]]) -> Candidate:
        """Carry edits of rendered SQL to the template; empty if one has no place there."""
        found: list[Splice] = []
        for text, splices in edits:
            macros = [source_map_of(each.excerpt, text) for each in self.renderer.edited_macros]
            own = [each for each in splices if not any(m.to_source([each]) for m in macros)]
            mapped = source_map_of(self.template, text).to_source(own)
            if mapped is None:
                return Candidate(())
            found += mapped
        return Candidate(disjoint(found))

    def _literal_edits(self, names: Mapping[str, str]) -> Iterator[tuple[Splice, ...]]:
        """Rename in the Jinja strings that are just a column's name: all of them, then each."""
        found = [
            Splice(each.origin.start, each.origin.end, cased_like(new, each.text, old))
            for each in self._strings
            for old, new in names.items()
            if each.text.lower() == old.lower()
        ]
        if splices := disjoint(found):
            yield splices
        if len(splices) > 1:
            yield from ((splice,) for splice in splices[:_MAX_SINGLE_LITERALS])

    def _doubles(self) -> Iterator[tuple[int, str]]:
        """Where a list or mapping has an entry for an old name, and the same for the new name."""
        text, base = self.template.text, self.template.start
        for each in self._strings if self._before.inspected else ():
            start = each.origin.start - base - 1
            entry = _ENTRY.match(text, start)
            if not entry or not text[:start].rstrip().endswith(("[", "{", ",")):
                continue
            for rename in self.renderer.request.renames:
                if each.text.lower() == rename.column.lower():
                    name = cased_like(rename.new_name, each.text, rename.column)
                    yield base + entry.end(), ", " + entry[0].replace(plain(each.text), name, 1)

    def _doubled_literals(self) -> tuple[Splice, ...]:
        """`exclude=['amount', 'total']`, for a macro that lists other tables' columns too."""
        return tuple(Splice(at, at, entry) for at, entry in self._doubles())

    def _undoubled_literals(self) -> Iterator[Splice]:
        for at, entry in self._doubles():
            if self.template.text.startswith(entry, at - self.template.start):
                yield Splice(at, at + len(entry), "")

    @cached_property
    def _unions(self) -> dict[RenderedStatement, dict[TracedSpan, Union]]:
        """The unions that macros line up by name, in each statement."""
        renames = self.renderer.request.renames
        rules = rules_to_try(self.renderer.request.dialect)[0]
        found: dict[RenderedStatement, dict[TracedSpan, Union]] = {}
        for each, lists in self._listings if renames else ():
            read = {p: read_union(plain(each.text)[p.start : p.end], renames, rules) for p in lists}
            found[each] = {piece: union for piece, union in read.items() if union}
        return found

    def ignores_what_unions_pass_on(self) -> bool:
        """Whether the renamed columns only go into such unions, after which nothing uses them."""
        request = self.renderer.request
        if request.additions or len(request.renames) < len(request.changes):
            return False
        drops = tuple(Drop(column=each.column) for each in request.renames)
        engine = SqlPatcher(request.replace(changes=drops, schemas={}))
        read = f"select * from {self.renderer.resolver.target()}"
        for each, lists in self._listings:
            unions = self._unions[each]
            only_pass = (u.only_passes_on(e.column) for u in unions.values() for e in drops)
            if len(unions) < len(lists) or not all(only_pass):
                return False
            rest = apply_splices(plain(each.text), [Splice(p.start, p.end, read) for p in unions])
            if Words(request.new_names).occur_in(rest) or not engine.patch(rest).is_clear:
                return False
        return any(self._unions.values())

    def _merged_unions(self) -> Iterator[Candidate]:
        """Put a query around each union that a macro lines up by name, to give the old columns."""
        unions = (pair for found in self._unions.values() for pair in found.items())
        offers = {piece.origin: list(union.select_lists()) for piece, union in unions}
        for choice in zip(*offers.values(), strict=False):
            around = [s for pair in zip(offers, choice, strict=True) for s in self._around(*pair)]
            for others in ([], self._outside_listings()):
                yield Candidate(disjoint([*around, *self._doubled_literals(), *others]), broad=True)

    def _around(self, tag: Origin, select_lists: Sequence[str]) -> tuple[Splice, Splice]:
        line_break = self._line_break(tag.start)
        opening = "".join(f"select {each} from ({line_break}" for each in select_lists)
        closing = (line_break + CLOSING) * len(select_lists)
        return Splice(tag.start, tag.start, opening), Splice(tag.end, tag.end, closing)

    def _outside_listings(self) -> list[Splice]:
        """The edits of the uses that no listing macro wrote."""
        rest = [
            (each.text, [edit for edit in each.outcome.splices if not _within(edit, lists)])
            for each, lists in self._listings
        ]
        return list(self._mapped(rest).splices)

    @cached_property
    def _listings(self) -> list[tuple[RenderedStatement, list[TracedSpan]]]:
        return [
            (each, listings(self.template, each.text, self._unedited_after))
            for each in (self.statements if self._unedited_after else ())
        ]

    def _past_listings(self) -> Iterator[Candidate]:
        """Let the macro list the new name, and absorb that where the column is next used."""
        edits = []
        for each, lists in self._listings:
            text = as_stars(each.text, lists)
            splices = self.renderer.engine.patch(plain(text)).splices
            edits.append((text, [spelt_as_listed(edit, each.text, lists) for edit in splices]))
        yield self._mapped(edits)
        # Recent versions of `dbt_utils.star` accept `rename=`.
        arguments, base = [], self.template.start
        for _, _, origin in (piece for _, lists in self._listings for piece in lists):
            if call := _STAR_CALL.search(
                self.template.text, origin.start - base, origin.end - base
            ):
                end = base + call.end(1)
                arguments.append(Splice(end, end, rename_argument(self.renderer.request.renames)))
        yield Candidate(disjoint([*arguments, *self._outside_listings()]))

    def _written_out(self) -> Candidate:
        """Replace a macro call that lists the table's columns by its SQL, with the edits."""
        found: list[Splice] = []
        for each, lists in self._listings if self.renderer.old_columns else ():
            for piece in lists:
                inside = [edit for edit in each.outcome.splices if _within(edit, [piece])]
                text = written_out(each.text, piece, inside, self._before.calls)
                if text is None:
                    return Candidate(())
                start, end = piece.origin.start, piece.origin.end
                found.append(Splice(start, end, self._aligned(text, start)))
            rest = [edit for edit in each.outcome.splices if not _within(edit, lists)]
            found += self._mapped([(each.text, rest)]).splices
        return Candidate(disjoint(found), broad=True)

    def _aligned(self, text: str, offset: int) -> str:
        return self._line_break(offset).join(filter(None, map(str.strip, text.splitlines())))

    def _line_break(self, offset: int) -> str:
        """A line end, and the space that leads back to the column of `offset`."""
        before = self.template.text[: offset - self.template.start].rpartition("\n")[2]
        return line_end(self.template.text) + re.sub(r"\S", " ", before)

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


def listings(template: Excerpt, before: str, after: Sequence[str]) -> list[TracedSpan]:
    """The template's `{{ expressions }}` whose text in `before` is in no statement of `after`."""
    kept = {(at, text[start:end]) for text in after for start, end, at in traced_spans(text)}
    found = [
        piece
        for piece in traced_spans(before)
        if piece.origin.kind == "expression"
        and piece.origin.file == template.file
        and (piece.origin, before[piece.start : piece.end]) not in kept
    ]
    return [piece for piece in found if not _within(piece, [p for p in found if p != piece])]


def as_stars(text: str, lists: Sequence[TracedSpan]) -> str:
    """Put `*` for each list of whatever columns there are, which the SQL patcher understands."""
    stars = [Splice(start, end, "*".ljust(end - start)) for start, end, _ in lists if start < end]
    return TracedStr(apply_splices(plain(text), stars), traced_spans(text))


def spelt_as_listed(edit: Splice, text: str, lists: Sequence[TracedSpan]) -> Splice:
    """Spell the name that an edit restores as the macro did, which may have changed its case."""
    alias = re.search(r"(?i)\bas (\w+)$", edit.text)
    listed = " ".join(text[start:end] for start, end, _ in lists)
    if alias and (spellings := [each[0] for each in Words([alias[1]]).find(listed)]):
        return Splice(edit.start, edit.end, edit.text[: alias.start(1)] + spellings[-1])
    return edit


def rename_argument(renames: Sequence[Rename]) -> str:
    """The argument with which `dbt_utils.star` gives the columns their old names."""
    return f", rename={ {each.new_name: each.column for each in renames}!r}"


def written_out(
    text: str, piece: TracedSpan, edits: Sequence[Splice], calls: Mapping[str, str]
) -> str | None:
    """Template text that gives the piece's SQL with the edits; None if there is no such text.

    `calls` has the `ref` or `source` call for each relation's rendered name.
    """
    splices = list(edits)
    for start, end, origin in traced_spans(text):
        if origin.file == BUILT_IN and piece.start <= start and end <= piece.end:
            if kind := _TYPE_MACROS.get(text[start:end]):
                splices.append(Splice(start, end, f"{{{{ dbt.type_{kind}() }}}}"))
            elif text[start:end] not in _FAITHFUL:
                return None
    if re.search("{[{%#]", text[piece.start : piece.end]):
        return None
    sql = apply_splices(text[piece.start : piece.end], [s.shifted(-piece.start) for s in splices])
    sql = _STRING_OR_FILLER.sub(_tidied, sql)
    for name, call in calls.items():
        sql = f"{{{{ {call} }}}}".join(re.split(rf"(?<![\w.]){re.escape(name)}(?![\w.])", sql))
    # Neither a placeholder nor a table's name in one environment may end up in the file.
    return None if re.search(r"tidegate_|\b(from|join)\s+\S+\.", sql, re.I) else sql


def _tidied(found: re.Match[str]) -> str:
    """Keep a string, and put one space for a macro's comments and padding."""
    return found["string"] or " "


def spliced(excerpt: Excerpt, splices: Sequence[Splice]) -> Excerpt:
    """The excerpt with splices made whose offsets count from the start of its file."""
    text = apply_splices(excerpt.text, [each.shifted(-excerpt.start) for each in splices])
    return replace(excerpt, text=text)


def _within(inner: Splice | TracedSpan, pieces: Sequence[TracedSpan]) -> bool:
    return any(each.start <= inner.start and inner.end <= each.end for each in pieces)
