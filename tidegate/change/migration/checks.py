"""The checks that block a package's publication. They read its files, not how they were made."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from sqlglot import exp

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.change.migration.checkout import Checkout
from tidegate.change.migration.documents import MANIFEST, NOTES, ROLLBACK, PackageDocuments, hashes
from tidegate.change.migration.moves import lowercased, obstacles
from tidegate.code.dbt.package import YAML_SUFFIXES
from tidegate.code.dbt.traced import plain
from tidegate.code.dbt.yaml_nodes import InvalidYaml, child, compose, items, text_of
from tidegate.code.file_kinds import is_sql
from tidegate.code.sql.script import Statement, read_script
from tidegate.code.sql.sources import is_cte
from tidegate.code.words import Words
from tidegate.core.encoding import decode
from tidegate.core.table_name import TableName
from tidegate.core.wording import listed
from tidegate.patching.model import FilePatch

MATCHES = "matches the request and the catalog"


class Inconclusive(Exception):
    """The check cannot be made; the message says why."""


@dataclass(frozen=True)
class _Sql:
    """A file's statements, rendered if it is a template, and those that it was made from."""

    path: str
    before: Sequence[Statement]
    after: Sequence[Statement]


class PackageChecker:
    """Checks one package. Each private check yields what is wrong."""

    def __init__(self, documents: PackageDocuments, files: Sequence[FilePatch]) -> None:
        self._documents = documents
        self._checkout = documents.checkout
        self._builder = documents.builder
        self._is_expand = documents.phase == "expand"
        self._definition = self._checkout.path(self._builder.file.location)
        self._old_and_new = [name for move in self._checkout.kept for name in (move.old, move.new)]
        self._files = files
        self._written = [f for f in files if f.status == "patched" and f.action != "delete"]

    def checks(self) -> tuple[ValidationCheck, ...]:
        """Run every check that applies to the phase."""
        every: dict[str, Callable[[], Iterator[str]] | None] = {
            "paths confined": self._paths,
            "SQL parses": self._parsing,
            MATCHES: self._match,
            "old and new both served": self._both_served if self._is_expand else None,
            "YAML valid": self._yaml,
            "output names unique": self._unique_names,
            "no bare select *": self._stars,
            "relations exist": self._relations,
            "compatibility test present": self._test if self._is_expand else None,
            "notes present": lambda: self._document(NOTES),
            "rollback present": lambda: self._document(ROLLBACK),
            "hashes match": self._hashes,
        }
        return tuple(_outcome(name, check) for name, check in every.items() if check)

    def _text(self, path: str) -> str:
        return next((decode(each.patched)[0] for each in self._written if each.path == path), "")

    @cached_property
    def _sql(self) -> list[_Sql]:
        checkout, found = self._checkout, []
        for file in self._written:
            if is_sql(PurePosixPath(file.path)):
                location = checkout.root / file.path
                after = _statements(checkout, location, self._text(file.path))
                if file.action == "create":
                    before = list(self._earlier_definitions(after))
                else:
                    before = _statements(checkout, location, decode(file.original)[0])
                found.append(_Sql(file.path, before, after))
        return found

    def _earlier_definitions(self, statements: Sequence[Statement]) -> Iterator[Statement]:
        trees = [each.tree for each in statements if isinstance(each.tree, exp.Create)]
        names = {table.name.lower() for tree in trees if (table := tree.find(exp.Table))}
        for view in self._checkout.index.migrations.views:
            if names & {word.lower() for word in view.statement.words[:12]}:
                yield from read_script(view.text, self._checkout.dialects, None)

    @property
    def _served(self) -> list[str]:
        if any(f.status == "manual" and f.path == self._definition for f in self._files):
            raise Inconclusive(f"A person must edit {self._definition}.")
        columns = self._builder.columns(self._written)
        if columns is None:
            raise Inconclusive(f"The columns that {self._definition} gives cannot be resolved.")
        return lowercased(columns)

    def _paths(self) -> Iterator[str]:
        root = self._checkout.root
        for file in filter(self._documents.is_committed, self._files):
            parts = PurePosixPath(file.path).parts
            location = root / file.path
            is_plain = os.path.realpath(location) == str(location) and "\\" not in file.path
            if not is_plain or not location.is_relative_to(root) or ".git" in lowercased(parts):
                yield f"{file.path} is not a plain path inside the repository."
            elif file.action == "create" and location.exists():
                yield f"{file.path} exists already."

    def _parsing(self) -> Iterator[str]:
        for sql in self._sql:
            failures = [each.failure for each in sql.after if each.failure]
            if len(failures) > sum(each.failure is not None for each in sql.before):
                yield f"{sql.path}: {failures[0].reason}"

    def _match(self) -> Iterator[str]:
        checkout = self._checkout
        yield from obstacles(checkout.request)
        served = set(self._served)
        built = set(lowercased(self._builder.columns() or list(checkout.columns)))
        changing = {name.lower() for move in checkout.moves for name in (move.old, move.new)}
        if others := sorted((served ^ built) - changing):
            yield f"The edit also adds or removes {listed(others)}."
        for move in checkout.moves:
            if self._is_expand and move.old.lower() not in built:
                yield f"The catalog lists {move.old}, which {self._definition} does not give."
            if not self._is_expand and move.old.lower() in served:
                yield f"{move.old} is still served."
            if not self._is_expand and move.new and move.new.lower() not in served:
                yield f"{move.new} is not served."

    def _both_served(self) -> Iterator[str]:
        served = self._served
        for name in self._old_and_new:
            if name.lower() not in served:
                yield f"{name} is not served."

    def _yaml(self) -> Iterator[str]:
        for file in self._written:
            try:
                root = compose(self._text(file.path)) if file.path.endswith(YAML_SUFFIXES) else None
            except InvalidYaml as error:
                yield f"{file.path}: {error}"
                continue
            for model in items(child(root, "models")):
                names = [text_of(each, "name") for each in items(child(model, "columns"))]
                moved = {move.new.lower() for move in self._checkout.kept}
                for name in moved.intersection(_repeated(names)):
                    yield f"{file.path} describes {name} twice."

    def _unique_names(self) -> Iterator[str]:
        for name in _repeated(self._served):
            yield f"{self._definition} gives {name} twice."

    def _stars(self) -> Iterator[str]:
        for sql in self._sql:
            if _bare_stars(sql.after) > _bare_stars(sql.before):
                yield f"{sql.path} gains a select *."

    def _relations(self) -> Iterator[str]:
        checkout = self._checkout
        known = {TableName.parse(name).table.lower() for name in checkout.expansion.schemas}
        known |= {name.lower() for manifest in checkout.index.dbt for name in manifest.nodes}
        for sql in self._sql:
            for name in sorted(_tables(sql.after) - _tables(sql.before) - known):
                yield f"{sql.path} reads {name}, which neither the catalog nor the code knows."

    def _test(self) -> Iterator[str]:
        path = self._checkout.path(self._documents.test_location)
        for name in self._old_and_new:
            spellings = Words([name, self._checkout.rules.write(name)])
            if not spellings.occur_in(re.sub("--.*", "", self._text(path))):
                yield f"{path} does not compare {name}."

    def _document(self, name: str) -> Iterator[str]:
        path = self._documents.path(name)
        if not self._text(path).strip():
            yield f"{path} is missing or empty."

    def _hashes(self) -> Iterator[str]:
        path = self._documents.path(MANIFEST)
        try:
            stated = dict(json.loads(self._text(path))["sha256"])
        except (ValueError, KeyError, TypeError):
            yield f"{path} is missing or unreadable."
            return
        actual = hashes([each for each in self._files if each.path != path])
        for name in sorted(stated.keys() | actual.keys()):
            if stated.get(name, "") != actual.get(name, ""):
                yield f"{name} is not as the manifest says."


def _outcome(name: str, check: Callable[[], Iterator[str]]) -> ValidationCheck:
    try:
        faults = " ".join(check())
    except Inconclusive as error:
        return ValidationCheck(name=name, outcome="inconclusive", detail=str(error))
    return ValidationCheck(name=name, outcome="failed" if faults else "passed", detail=faults)


def _statements(checkout: Checkout, location: Path, text: str) -> list[Statement]:
    templates = checkout.templates(location, text)
    renderings = [each for renderer, model in templates for each in renderer.variants(model)]
    # A template that cannot be rendered is read as it stands, and then does not parse.
    texts = [text if each.failure else plain(each.statements[0]) for each in renderings] or [text]
    return [each for sql in texts for each in read_script(sql, checkout.dialects, None)]


def _bare_stars(statements: Sequence[Statement]) -> int:
    stars = (star for each in statements if each.tree for star in each.tree.find_all(exp.Star))
    return sum(isinstance(star.parent, exp.Select) for star in stars)


def _tables(statements: Sequence[Statement]) -> set[str]:
    return {
        table.name.lower()
        for each in statements
        for table in (each.tree.find_all(exp.Table) if each.tree else ())
        if not is_cte(table, each.rules)
    }


def _repeated(names: Sequence[str]) -> list[str]:
    return [name for name, times in Counter(lowercased(names)).items() if times > 1]
