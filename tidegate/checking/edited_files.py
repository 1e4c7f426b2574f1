"""The faults of the edited files themselves, and the edits whose effect cannot be told."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from tidegate.checking.consumers import consumer_with, findings_in
from tidegate.checking.definitions.dbt import UNREADABLE_FILE
from tidegate.checking.other_files import OtherFiles
from tidegate.checking.results import ConsumerFile
from tidegate.checking.revisions import Revisions
from tidegate.checking.syntax import jinja_mistake, sql_mistake
from tidegate.code.dbt.package import PROJECT_FILE
from tidegate.code.dbt.yaml_nodes import InvalidYaml, compose
from tidegate.code.ddl.migrations import unread_steps
from tidegate.code.embedded.text import TooComplex
from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.lookml.syntax import parse as parse_lookml
from tidegate.code.problems import Problem, Unparsable
from tidegate.code.sqlmesh.model import is_sqlmesh
from tidegate.code.words import words_in
from tidegate.core.findings import FindingKind

_TEMPLATED = re.compile(r"\{[{%#]|[$#]\{|\{\w*\}|%\(?\w*\)?s\b|<%")
_TAKEN = re.compile(
    r"\b(?:alter|drop|rename)(?: \w+)? (?:table|view|schema|database) (?:if exists |only )*"
    r"(?:\S+ \. )*\W?(\w+)"
)
_QUOTED_NAME = re.compile(r"""(?:["':]|Name: *)([A-Za-z_]\w*)""")
_ARGUMENTS_LENGTH = 200


class EditedFiles:
    """Judges each edited file for what is wrong in it, whatever the tables do."""

    def __init__(self, revisions: Revisions, others: OtherFiles) -> None:
        self._revisions, self._others = revisions, others
        self._old, self._new = revisions.old_schema, revisions.new_schema

    def __iter__(self) -> Iterator[ConsumerFile]:
        for location in self._revisions.edited:
            if location.is_file():
                yield from self._of_file(location)
            elif location.name == PROJECT_FILE:
                reason = "This dbt project is gone, and its models were not compared."
                yield self._consumer(location, Problem.unknown(FindingKind.TABLE, 0, reason))
        for words, (location, problem) in self._new.unread.items():
            if words not in self._old.unread:
                yield self._consumer(location, problem, _TAKEN.findall(" ".join(words).lower())[:1])
        yield from (self._consumer(location, each) for location, each in self._missing_names())

    def _of_file(self, location: Path) -> Iterator[ConsumerFile]:
        revisions = self._revisions
        text, before = revisions.files.text_or_none(location), revisions.base.files.text(location)
        if text is None:
            yield from (
                []
                if revisions.is_foreign(location)
                else [self._consumer(location, UNREADABLE_FILE)]
            )
            return
        # A new file outside dbt may be a template, or a sample of what is not allowed.
        must_parse = before or revisions.is_dbts(location) or location in revisions.new_migrations
        mistake = self._mistake(location, text) if must_parse else None
        if mistake and not self._mistake(location, before):
            yield self._consumer(location, mistake)
        if revisions.is_migration(location):
            for problem in unread_steps(location, revisions.files.root, before, text):
                arguments = text[problem.offset :][:_ARGUMENTS_LENGTH].partition(")")[0]
                names = _QUOTED_NAME.findall(arguments)[:2]
                yield self._consumer(location, problem, [each.lower() for each in names])

    def _mistake(self, location: Path, text: str) -> Problem | None:
        """Why a file surely does not parse. The comparison says that of definitions."""
        kind, index = kind_of(location), self._revisions.branch
        manifest = index.dbt_holding(location)
        if kind is FileKind.YAML:
            return _yaml_mistake(text, is_dbts=self._revisions.is_dbts(location))
        if kind is FileKind.SQL and manifest:
            return jinja_mistake(text) if "macro" in text or "endtest" in text else None
        if kind is FileKind.SQL and not (_TEMPLATED.search(text) or is_sqlmesh(text)):
            return sql_mistake(index.parser(index.dialect)(text))
        if kind is FileKind.LOOKML:
            return _lookml_mistake(location, text)
        return _python_mistake(text) if kind is FileKind.PYTHON else None

    def _missing_names(self) -> Iterator[tuple[Path, Problem]]:
        """What a new migration names in vain.

        A branch may also bring a dump of the schema up to date, or mend an older file. So a name
        counts only if it is missing both after the branch's other files and after the base's.
        """
        files = self._revisions.branch.own_files
        if not self._new.faults or any(map(self._is_unread_migration, files)):
            return
        on_base = self._revisions.migrated_base()
        yield from ((key[0], e) for key, e in self._new.faults.items() if key in on_base.faults)

    def _is_unread_migration(self, location: Path) -> bool:
        """Whether a file may change tables in a language that is not followed."""
        is_code = kind_of(location) in (FileKind.PYTHON, FileKind.OTHER_CODE)
        return is_code and self._revisions.is_migration(location)

    def _consumer(
        self, location: Path, problem: Problem, taken: Sequence[str] = ()
    ) -> ConsumerFile:
        """`taken` are the names of what a statement that is not followed may take away."""
        revisions = self._revisions
        path = revisions.files.path(location)
        consumer = consumer_with(path, findings_in(revisions.files.text(location), [problem]))
        is_needed = self._runs_once(location) and not all(
            map(self._runs_once, self._others.having_all(taken) | self._definitions_with(taken))
        )
        return consumer.replace(causes=(path,), at_risk=is_needed)

    def _runs_once(self, location: Path) -> bool:
        return self._revisions.is_migration(location) or location in self._revisions.new_migrations

    def _definitions_with(self, words: Sequence[str]) -> set[Path]:
        """The SQL files, and dbt's, that have every one of these words."""
        index = self._revisions.branch
        files = (e for e in index.own_files if words and not self._revisions.is_foreign(e))
        return {each for each in files if words_in(index.files.text(each)).issuperset(words)}


def _broken(offset: int, cause: str) -> Problem:
    return Problem.breaks(FindingKind.UNREADABLE, offset, f"{cause} Mend the file.")


def _yaml_mistake(text: str, *, is_dbts: bool) -> Problem | None:
    """Outside dbt, a file may hold several documents, or be a template."""
    try:
        if is_dbts:
            compose(text)
        elif not _TEMPLATED.search(text):
            list(yaml.parse(text, yaml.CSafeLoader))
    except InvalidYaml as error:
        return _broken(error.offset, str(error))
    except yaml.MarkedYAMLError as error:
        invalid = InvalidYaml(error.problem, error.problem_mark)
        return _broken(invalid.offset, str(invalid))
    except (yaml.YAMLError, UnicodeError):
        return None
    return None


def _lookml_mistake(location: Path, text: str) -> Problem | None:
    try:
        parse_lookml(location, text)
    except Unparsable as error:
        return _broken(error.offset, f"The LookML cannot be read: {error}.")
    return None


def _python_mistake(text: str) -> Problem | None:
    """Python's own parser is the quicker one, and ours knows the newer syntax."""
    with (
        suppress(SyntaxError, ValueError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        ast.parse(text)
        return None
    from tidegate.code.python.syntax import ParsedModule  # slow to import, and seldom needed

    try:
        ParsedModule(text)
    except Unparsable as error:
        return _broken(error.offset, "This is no longer valid Python.")
    except TooComplex:
        return None
    return None
