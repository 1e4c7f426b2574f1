"""The base and the branch of a folder, and the files in which they differ."""

from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from pathlib import Path

from tidegate.checking.definitions.model import Definition
from tidegate.checking.definitions.sql_models import is_sql_model, sql_model_definitions
from tidegate.code.dbt.package import PROJECT_FILE, YAML_SUFFIXES
from tidegate.code.dbt.project import VARS_FILE
from tidegate.code.dbt.yaml_nodes import InvalidYaml, compose
from tidegate.code.ddl.migrations import forward, is_migration, is_numbered
from tidegate.code.ddl.rehearsal import Rehearsal
from tidegate.code.file_kinds import is_sql
from tidegate.code.files import FileView, Overlay, walk
from tidegate.code.index import ProjectIndex
from tidegate.code.words import words_in
from tidegate.core.encoding import decode


class Revisions:
    """The two sides of a check. `base_files` has the base's content of each file that differs."""

    def __init__(self, root: Path, base_files: Overlay, dialect: str | None) -> None:
        base_files = _following_moves(base_files)
        # A file that git tracks counts, whatever .gitignore says.
        self.files = FileView(
            root, sorted({*walk(root), *filter(Path.is_file, base_files)}, key=str)
        )
        """The branch's files as they are on disk."""
        on_disk = ProjectIndex(self.files, dialect)
        self.edited = {
            each: content
            for each, content in base_files.items()
            if content is not None or not on_disk.is_generated(each)
        }
        # Broken YAML is one fault, and not the removal of all that the file declares.
        kept = {e: old for e, old in self.edited.items() if old and self._is_broken_yaml(e, old)}
        self.branch = on_disk.overlaid(kept) if kept else on_disk
        self.base = self.branch.overlaid(self.edited)

    @property
    def added(self) -> list[Path]:
        return [each for each, content in self.edited.items() if content is None]

    @cached_property
    def in_edited_yaml(self) -> set[str]:
        """The lower-case words of the YAML files that differ, in either revision."""
        edited = [each for each in self.edited if each.suffix.lower() in YAML_SUFFIXES]
        sides = self.base.files, self.branch.files
        return words_in(" ".join(side.text(each) for each in edited for side in sides))

    @cached_property
    def new_migrations(self) -> set[Path]:
        """The added SQL files that will be run once."""
        scripts = set(self.added).intersection(self.branch.scripts)
        return {each for each in scripts if self.is_migration(each) or is_numbered(each.name)}

    @cached_property
    def old_schema(self) -> Rehearsal:
        """What the base's DDL leaves."""
        return self._rehearse(_scripts(self.base))

    @cached_property
    def new_schema(self) -> Rehearsal:
        """What the branch's DDL leaves, and what its new migrations do."""
        return self._rehearse(_scripts(self.branch), self.added, self.new_migrations)

    @cached_property
    def sql_models(self) -> tuple[list[Definition], list[Definition]]:
        """The Dataform and SQLMesh models of the base and of the branch, if one is edited."""
        sides = self.base, self.branch
        is_edited = any(is_sql_model(side, each) for each in self.edited for side in sides)
        return sql_model_definitions(*sides) if is_edited else ([], [])

    def migrated_base(self) -> Rehearsal:
        """The base's DDL with the new migrations, and with none of the branch's other edits."""
        pending = self.new_migrations
        texts = _scripts(self.base) | {each: self.files.text(each) for each in pending}
        return self._rehearse(texts, pending, pending)

    def _rehearse(
        self, texts: Mapping[Path, str], new: Iterable[Path] = (), pending: Set[Path] = frozenset()
    ) -> Rehearsal:
        return Rehearsal(self.branch.parser(self.branch.dialect), pending).run_all(texts, new)

    def judged_in_order(self, last: Path) -> set[Path]:
        """The new migrations that are no readers of a table which the file `last` changes last."""
        ordered = forward(self.new_migrations)
        earlier = ordered[: ordered.index(last)] if last in ordered else []
        return {*earlier, *self.new_schema.followed, *self.new_migrations.difference(ordered)}

    def is_migration(self, location: Path) -> bool:
        """Whether the file is run once, and never again."""
        root = self.files.root
        return location.is_relative_to(root) and is_migration(location, root)

    def is_settings(self, location: Path) -> bool:
        """Whether the file holds the settings of a dbt project."""
        folders = (each.project.folder for each in self.branch.dbt)
        return location.name in (PROJECT_FILE, VARS_FILE) and location.parent in folders

    def is_dbts(self, location: Path) -> bool:
        """Whether dbt reads the file, in either revision."""
        holder = self.branch.dbt_holding(location) or self.base.dbt_holding(location)
        return bool(holder) or self.is_settings(location)

    def is_foreign(self, location: Path) -> bool:
        """Whether the file is neither SQL nor a model nor dbt's."""
        return not (
            is_sql(location) or is_sql_model(self.branch, location) or self.is_dbts(location)
        )

    def _is_broken_yaml(self, location: Path, before: bytes) -> bool:
        is_yaml = location.suffix.lower() in YAML_SUFFIXES
        return is_yaml and not _is_yaml(self.files.text(location)) and _is_yaml(decode(before)[0])


def _scripts(index: ProjectIndex) -> dict[Path, str]:
    return {each: index.files.text(each) for each in index.scripts if not is_sql_model(index, each)}


def _is_yaml(text: str) -> bool:
    try:
        compose(text)
    except InvalidYaml:
        return False
    return True


def _following_moves(base_files: Overlay) -> Overlay:
    """The base as if a dbt project that the branch moves had been in its new folder already."""
    projects = [each for each in base_files if each.name == PROJECT_FILE]
    left = [each.parent for each in projects if not each.exists()]
    arrived = [each.parent for each in projects if base_files[each] is None]
    if len(left) != 1 or len(arrived) != 1:
        return base_files
    moved = {
        each: arrived[0] / each.relative_to(left[0])
        for each, content in base_files.items()
        if content is not None and each.is_relative_to(left[0]) and not each.exists()
    }
    stayed = {each: content for each, content in base_files.items() if each not in moved}
    return stayed | {new: base_files[old] for old, new in moved.items()}
