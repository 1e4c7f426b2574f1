"""Proposes the edits of a template after which it renders without some items."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tidegate.code.dbt.traced import Excerpt
from tidegate.code.edits import Splice, apply_splices, disjoint
from tidegate.code.lists import Span, item_removal
from tidegate.code.source_map import Slice, SourceMap

_STRING = re.compile(r"""(['"])([^'"\n]*)\1""")
_LIST = re.compile(r"""\[(?:\s*(?:'[^'\n]*'|"[^"\n]*")\s*,?)*\s*]""")
_EXCEPTIONS = re.compile(rf"(,\s*)?\b(?:except|exclude)\s*=\s*({_LIST.pattern})")
_LISTS_COLUMNS = re.compile(r"(?:(\bstar)|\bunion_relations)\s*\(.*?(?=,?\s*\)\s*-?}}\Z)", re.S)


@dataclass
class TemplateEdits:
    """Collects, from each rendering of a template, the edits of its own text."""

    excerpt: Excerpt
    _items: set[Span] = field(default_factory=set)
    _splices: list[Splice] = field(default_factory=list)
    _strings: set[Span] = field(default_factory=set)
    """The Jinja strings from which a loop or a macro writes items."""
    _calls: dict[Span, dict[str, None]] = field(default_factory=dict)
    """The tags that write a whole list, each with the names that go from it."""

    def take(self, rendered: SourceMap, items: Sequence[Span], splices: Sequence[Splice]) -> None:
        """Take the items that go from one rendering, and its other edits."""
        for splice in splices:
            mapped = rendered.to_source([splice]) or ()
            self._splices += (each.shifted(-self.excerpt.start) for each in mapped)
        for start, end in items:
            first, last = _outermost(rendered, start), _outermost(rendered, end - 1)
            if not (first and last):
                continue
            beyond = [
                rendered.text[first.start : start] if first.kind == "tag" else "",
                rendered.text[end : last.end] if last.kind == "tag" else "",
            ]
            is_repeated = sum(e.source_start == last.source_start for e in rendered.slices) > 1
            if not ("".join(beyond).strip() or is_repeated):
                stop = last.source_end if last.kind == "tag" else last.source_offset(end)
                self._items.add(self._own(first.source_offset(start), stop))
                continue
            inside = (e for e in rendered.slices if start <= e.start and e.end <= end)
            self._strings |= {self._own(e.source_start - 1, e.source_end + 1) for e in inside}
            name = re.findall(r"""[^\s."`]+""", rendered.text[start:end])[-1]
            self._calls.setdefault(self._own(first.source_start, first.source_end), {})[name] = None

    def _own(self, start: int, end: int) -> Span:
        return start - self.excerpt.start, end - self.excerpt.start

    def proposals(self, dropped: set[str]) -> Iterator[str]:
        """Unproved texts, the tidiest first. `dropped` has the columns that its tables lose."""
        text = self.excerpt.text
        listed = {
            each.span(): each[2].lower()
            for found in _LIST.finditer(text)
            for each in _STRING.finditer(text, *found.span())
        }
        going = {name.lower() for names in self._calls.values() for name in names}
        traced = self._strings & listed.keys()
        for strings, splices in (
            (traced, []),
            ({span for span, name in listed.items() if name in going}, []),
            (set(), []),
            (set(), list(self._left_out_by_macros())),
        ):
            edited = _edited(text, self._items | strings, [*self._splices, *splices])
            yield _without_exceptions(edited, dropped)
            yield from (
                _without_exceptions(edited, dropped, each.start())
                for each in _EXCEPTIONS.finditer(edited)
            )
            yield edited

    def _left_out_by_macros(self) -> Iterator[Splice]:
        text = self.excerpt.text
        for span, names in self._calls.items():
            written = ", ".join(map(repr, names))
            if found := _EXCEPTIONS.search(text, *span):
                end = found.start(2) + len(found[2][:-1].rstrip(", \t\r\n"))
                yield Splice(end, end, written if text[end - 1] == "[" else f", {written}")
            elif call := _LISTS_COLUMNS.search(text, *span):
                key = "except" if call[1] else "exclude"
                yield Splice(call.end(), call.end(), f", {key}=[{written}]")


def _outermost(rendered: SourceMap, offset: int) -> Slice | None:
    """The tag that wrote a character, or else the template's text."""
    around = [each for each in rendered.slices if each.start <= offset < each.end]
    return next((e for e in reversed(around) if e.kind == "tag"), around[0] if around else None)


def _edited(text: str, items: set[Span], splices: Sequence[Splice]) -> str:
    """Edit from the end, so that each item's comma is chosen among those that are left."""
    edits = disjoint([*splices, *(Splice(*each, "") for each in items if each[0] < each[1])])
    for each in reversed(edits):
        is_item = (each.start, each.end) in items
        text = apply_splices(text, item_removal(text, each.start, each.end) if is_item else [each])
    return text


def _without_exceptions(text: str, dropped: set[str], only_at: int | None = None) -> str:
    """Take dropped columns out of `except=[...]`. The last takes the argument along."""
    items, splices = set(), []
    for found in (each for each in _EXCEPTIONS.finditer(text) if only_at in (None, each.start())):
        strings = list(_STRING.finditer(text, *found.span(2)))
        going = {each.span() for each in strings if each[2].lower() in dropped}
        if going and len(going) == len(strings) and found[1]:
            splices.append(Splice(*found.span(), ""))
        else:
            items |= going
    return _edited(text, items, splices)


def without_items(text: str, items: set[Span]) -> str:
    """The text without some items of its lists."""
    return _edited(text, items, ())
