"""Notes where prose about a changed table still has a column's old name."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from tidegate.code.dbt.package import NODE_SECTIONS
from tidegate.code.dbt.yaml_nodes import child, descendants, items, span_of, text_of
from tidegate.code.edits import line_of
from tidegate.code.files import FileView
from tidegate.code.words import Words
from tidegate.patching.model import Note, PatchRequest, changed_columns
from tidegate.patching.refactoring.draft import Draft
from tidegate.patching.refactoring.properties.doc_blocks import DOC_BLOCK, DOC_CALL
from tidegate.patching.refactoring.properties.files import ProjectYaml
from tidegate.patching.refactoring.tables import RefactoredTable

_PLAIN_TEXT = (".txt", ".dbml", ".mmd", ".puml", ".dot", ".drawio")
_QUERY = re.compile(
    r"\bselect\b.{0,2000}?\bfrom\b|\binsert\s+into\b|\bupdate\s+\S+\s+set\b", re.I | re.S
)
_COMMENT = re.compile(r"'(?:[^'\n])*'|(--[^\n]*|/\*.*?\*/|{#.*?#})", re.S)
_SECTION = re.compile(r"^(?=#|{%-?\s*docs\b|Table\s)", re.M)
_HISTORY = re.compile("change(s|log)|release|history", re.I)
_Place = tuple[Path, str, int, int]


def is_plain_text(location: Path, files: FileView) -> bool:
    """Whether a file is a text or a diagram, which has no query to run."""
    return location.suffix.lower() in _PLAIN_TEXT and not _QUERY.search(files.text(location))


class Mentions:
    """The first mention in each file, at its line after the edits."""

    def __init__(
        self, draft: Draft, request: PatchRequest, tables: Sequence[RefactoredTable]
    ) -> None:
        self._draft, self._request, self._tables = draft, request, tables
        self._index = draft.original
        self._columns = changed_columns(request)
        self._doc_blocks: set[str] = set()

    def notes(self) -> list[Note]:
        """What a person may want to reword."""
        found: dict[Path, Note] = {}
        for location, text, start, end in (
            *self._descriptions(),
            *self._comments(),
            *self._pages(),
        ):
            for each in self._columns.find(text[start:end]):
                if location not in found and _is_a_name(each, location):
                    path, line = self._index.files.path(location), start + each.start()
                    reason = f"This text still says {each[0]}."
                    found[location] = Note(path=path, line=line_of(text, line), reason=reason)
        return list(found.values())

    def _descriptions(self) -> Iterator[_Place]:
        for number in range(len(self._index.dbt)):
            project = ProjectYaml(self._draft, self._request, self._tables, number)
            names = {key[-1] for key in project.changed}
            words = Words([*(e.column for e in self._request.changes), *self._request.new_names])
            for location, text, root in project.trees(words):
                sources = (child(each, "tables") for each in items(child(root, "sources")))
                lists = (*sources, *(child(root, each) for each in NODE_SECTIONS))
                for entry in (
                    e for each in lists for e in items(each) if text_of(e, "name") in names
                ):
                    self._doc_blocks.update(DOC_CALL.findall(text, *span_of(entry)))
                    below = descendants(entry, frozenset())
                    spans = sorted(span_of(e) for under, e in below if under == "description")
                    yield from ((location, text, *each) for each in spans)

    def _comments(self) -> Iterator[_Place]:
        for node in (e.node for e in self._tables if e.node and e.node.is_sql_model):
            text = node.text and self._draft.read(node.location).text
            yield from ((node.location, text, *e.span()) for e in _COMMENT.finditer(text) if e[1])

    def _pages(self) -> Iterator[_Place]:
        """The sections that name a changed table or describe one, and the pages named after one."""
        names = {each.found.name.table for each in self._tables}
        tables = Words(names | {each.node.name for each in self._tables if each.node})
        for location in self._index.own_files:
            is_page = location.suffix in (".md", ".mdx", ".rst", ".adoc", *_PLAIN_TEXT)
            if not is_page or _HISTORY.match(location.name):
                continue
            if self._columns.occur_in(self._index.files.text(location)):
                text = self._draft.read(location).text
                starts = [0, *(each.start() for each in _SECTION.finditer(text)), len(text)]
                for start, end in pairwise(starts):
                    block = DOC_BLOCK.match(text, start)
                    is_used = block and block[1] in self._doc_blocks
                    if is_used or tables.occur_in(f"{location.stem} {text[start:end]}"):
                        yield location, text, start, end


def _is_a_name(found: re.Match[str], location: Path) -> bool:
    """An everyday word, such as `amount`, only counts where it is written as a name."""
    before, after = found.string[: found.start()], found.string[found.end() :]
    if re.search(r"""(doc\(\s*\\?["']+|docs\s+)\Z""", before[-20:]):
        return False
    is_marked = re.search(r"(`|\w\.|\|\s*|\*\*)\Z", before[-20:]) or after.startswith("`")
    return bool(is_marked) or not found[0].isalpha() or location.suffix in _PLAIN_TEXT
