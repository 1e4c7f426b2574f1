"""Patches a SQL file that is a template: Jinja outside dbt, or one with a driver's parameters."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePath

from tidegate.code.declared_columns import is_named_after
from tidegate.code.edits import Splice, apply_splices
from tidegate.code.embedded.jinja import Params, expand
from tidegate.code.embedded.jinja_syntax import TAG, is_template
from tidegate.code.embedded.masking import MaskedSql, is_statement, mask_tables
from tidegate.code.embedded.text import HOLE, Chars, TooComplex, generated, text_of, verbatim
from tidegate.code.files import FileView, SourceFile
from tidegate.code.problems import Problem, unreadable
from tidegate.core.findings import FindingKind
from tidegate.patching.embedded import AssembledText, EmbeddedSqlAnalyzer, repair
from tidegate.patching.patcher import FileResult

_USES_ANOTHER = re.compile(r"""\{%[-+]?\s*(?:include|import|from)\s+["']([^"']+)""")
_COMMENT = re.compile(r"(?:^|(?<=\s))--\s.*|/\*(?s:.*?)\*/", re.M)
_QUOTED_NAME = re.compile(r"""["']`?([\w.-]+)`?["']""")
_IS_GIVEN_COLUMN = (
    "This gives {column} to a macro that is not defined here, which may use it as a column of "
    "{table}. Check it by hand."
)


class SqlTemplate:
    """Works out the edits, problems and notes of one template."""

    def __init__(
        self,
        file: SourceFile,
        files: FileView,
        analyzer: EmbeddedSqlAnalyzer,
        params_for: Callable[[Path], Params],
    ) -> None:
        self._file = file
        self._files = files
        self._analyzer = analyzer
        self._params_for = params_for

    def patch(self) -> FileResult:
        """Patch each text that the template can give, with one edit of its source."""
        if not self._may_be_tied():
            return FileResult(notes=self._note())
        try:
            return self._patch()
        except TooComplex as error:
            problems = (unreadable(0, f"{error} Check it by hand."),)
            is_tied = self._analyzer.table.occur_in(self._file.text) or self._is_given_table
            return FileResult(problems=problems) if is_tied else FileResult()

    def _may_be_tied(self) -> bool:
        """Whether it is worth expanding: it may name the table, or be given it."""
        table = self._analyzer.table
        if self._is_given_table or any(map(table.occur_in, self._with_included())):
            return True
        is_shard = f"{self._analyzer.name.table}_{HOLE}" in self._outline.lower()
        return bool(is_shard or self._tables.fitting or self._params)

    def _with_included(self) -> Iterator[str]:
        """Its text, and that of each template that it includes or imports, at any depth."""
        texts = [self._file.text]
        seen: set[str] = set()
        for text in texts:
            yield text
            names = set(_USES_ANOTHER.findall(text)) - seen
            seen |= names
            texts += filter(None, map(self._template_called, names))

    def _note(self) -> tuple[Problem, ...]:
        """A note if it names the column, and reads a table that may be any."""
        if self._tables.guessed and self._analyzer.columns.occur_in(self._outline):
            return (self._analyzer.unknown_table(self._tables.guessed[0]),)
        return ()

    @cached_property
    def _outline(self) -> str:
        """Its SQL, with holes where Jinja prints and blanks for other tags and for comments."""
        text = TAG.sub(lambda tag: (HOLE if tag[1] == "{" else " ") * len(tag[0]), self._file.text)
        return _COMMENT.sub(lambda comment: " " * len(comment[0]), text)

    @cached_property
    def _tables(self) -> MaskedSql:
        return mask_tables(self._outline, self._analyzer.name)

    def _patch(self) -> FileResult:
        every = [AssembledText(each, self._analyzer.analyze(each)) for each in self._variants(())]
        kept = _possible(every)
        texts = [every[index] for index in kept]

        def reassemble(splices: Sequence[Splice]) -> list[Chars] | None:
            edited = self._variants(splices)
            return [edited[index] for index in kept] if len(edited) == len(every) else None

        result = repair(self._analyzer, texts, reassemble)
        analyses = [text.analysis for text in texts if text.analysis]
        possible = [problem for each in analyses for problem in each.possible_problems]
        problems = [*result.problems, *(possible if self._is_given_table else ())]
        if self._is_given_table or result.reads_table:
            problems += self._columns_given({at for a in analyses for at in a.unknown_statements})
        if problems:
            unique = tuple(dict.fromkeys(problems))
            return FileResult(problems=unique, reads_table=True, builds=result.builds)
        names_column = any(self._analyzer.columns.occur_in(each.sql) for each in analyses)
        return replace(result, notes=tuple(possible[:1]) if names_column else ())

    def _variants(self, splices: Sequence[Splice]) -> list[Chars]:
        return expand(verbatim(apply_splices(self._file.text, splices)), self._params, self._load)

    @property
    def _takes_params(self) -> bool:
        return is_template(self._file.text) and "params" in self._file.text

    @cached_property
    def _params(self) -> Params:
        """Its operators' values. They are written in another file, so cannot be edited here."""
        params = self._params_for(self._file.location) if self._takes_params else {}
        place = max(self._file.text.find("params"), 0)
        return {
            name: [generated(text_of(chars), place) for chars in options]
            for name, options in params.items()
        }

    def _template_called(self, name: str) -> str | None:
        """The template of this name in the nearest folder above this one, or else the only one."""
        wanted = PurePath(name).parts
        named = (each for each in self._files.locations if wanted and each.name == wanted[-1])
        found = [each for each in named if each.parts[-len(wanted) :] == wanted]
        near = [f / name for f in self._file.location.parents if f / name in found]
        return self._files.text((near or found)[0]) if near or len(found) == 1 else None

    def _load(self, name: str) -> str | None:
        text = self._template_called(name) or ""
        # A whole query on the table is patched where it is written, and keeps its result.
        is_query = is_statement(text) and self._analyzer.engine.patch(text).reads_table
        return None if is_query or not text else text

    @cached_property
    def _is_given_table(self) -> bool:
        """Whether its path, or a string in its tags, names the table."""
        if is_named_after(PurePath(self._files.path(self._file.location)), self._analyzer.name):
            return True
        if not self._analyzer.table.occur_in(self._file.text):
            return False
        tags = (tag[3] or "" for tag in TAG.finditer(self._file.text))
        names = (name for code in tags for name in _QUOTED_NAME.findall(code))
        return any(map(self._analyzer.engine.is_target, names))

    def _columns_given(self, offsets: set[int]) -> Iterator[Problem]:
        """Report the tags that stand for whole statements and spell a changed column."""
        for offset in sorted(offsets):
            tag = TAG.match(self._file.text, offset)
            for found in self._analyzer.columns.find(tag[0] if tag and "(" in tag[0] else ""):
                reason = _IS_GIVEN_COLUMN.format(column=found[0], table=self._analyzer.name)
                yield Problem.unknown(FindingKind.RUNTIME, offset + found.start(), reason)


def _possible(texts: Sequence[AssembledText]) -> list[int]:
    """The indexes of the texts, but for any that does not parse while others hold all its parts.

    Such a text comes of branches that no run takes together.
    """
    unparsed = {index for index, text in enumerate(texts) if _is_unparsed(text)}
    parsed = (text for index, text in enumerate(texts) if unparsed and index not in unparsed)
    read = {char.start for text in parsed for char in text.chars}
    return [
        index
        for index, text in enumerate(texts)
        if index not in unparsed or any(char.start not in read for char in text.chars)
    ]


def _is_unparsed(text: AssembledText) -> bool:
    problems = text.analysis.problems if text.analysis else ()
    return any(problem.kind is FindingKind.UNREADABLE for problem in problems)
