"""One repository under a planned migration: its files, its patchers, and its table's builder."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, Protocol

from tidegate.change.analysis import PackageRequest
from tidegate.change.migration.moves import Move, catalog_columns, moves_of
from tidegate.code.dbt.render import Template, templates_in
from tidegate.code.files import SourceFile
from tidegate.code.index import ProjectIndex
from tidegate.code.sql.schemas import columns_of
from tidegate.core.changes import Add, Change, PlannedDrop, Retype
from tidegate.core.encoding import decode
from tidegate.core.prose import Block
from tidegate.core.steps import ManualStep
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.folder import ProjectPatcher
from tidegate.patching.model import FilePatch, PatchRequest

SchemaPhase = Literal["expand", "contract"]
"""The phases that alter the table itself."""


class Checkout:
    """One repository's index, with the migration that is planned in it."""

    def __init__(self, index: ProjectIndex, request: PackageRequest) -> None:
        self.index = index
        self.root = index.files.root
        self.request = request
        self.moves = moves_of(request)
        self.kept = tuple(move for move in self.moves if move.new)
        """The moves that have a successor."""
        self.columns = catalog_columns(request)
        self.dialects = index.dialects
        self.rules = self.dialects[0]
        self._additions = [Add(column=m.new, type=m.new_type or m.old_type) for m in self.kept]

    @cached_property
    def expansion(self) -> PatchRequest:
        """The change that the expand phase makes: the new columns are added."""
        return self._request(()).replace(additions=tuple(self._additions))

    def with_columns(self, built: Sequence[str]) -> "Checkout":
        """The checkout with the columns that the code builds, which the request may predate."""
        names = {name.lower(): name for name in built}
        for move in self.moves:
            names.pop(move.new.lower(), None)
            names.setdefault(move.old.lower(), move.old)
        known = {name.lower(): name for name in self.columns}
        if names.keys() == known.keys():
            return self
        current = Checkout(self.index, self.request)
        spellings = (known.get(key, name) for key, name in names.items())
        current.columns = {name: self.columns.get(name, "") for name in spellings}
        return current

    def moves_in(self, phase: SchemaPhase) -> tuple[Move, ...]:
        """The moves that a phase acts on. Expand has nothing to do for a drop."""
        return self.kept if phase == "expand" else self.moves

    def path(self, location: Path) -> str:
        return self.index.files.path(location)

    @cached_property
    def renderers(self) -> list[ChangeRenderer]:
        """A renderer for each dbt project, before and after the expansion."""
        lookups = self.index.lookups(self.request.table)
        return [ChangeRenderer(each, self.expansion) for each in lookups]

    def templates(self, location: Path, text: str) -> list[tuple[ChangeRenderer, Template]]:
        """What dbt makes of `text` at a place, which may be new. Empty outside dbt."""
        for renderer in self.renderers if location.suffix.lower() == ".sql" else ():
            project = renderer.manifest.project
            is_new_test = location.parent == project.tests_folder and not location.exists()
            if location in project.kinds or is_new_test:
                return [(renderer, each) for each in templates_in(location, text, project)]
        return []

    @cached_property
    def on_expansion(self) -> ProjectPatcher:
        """Finds the stars and the names that the new columns would alter."""
        return ProjectPatcher(self.index, self.expansion)

    @cached_property
    def on_migration(self) -> ProjectPatcher:
        """Moves readers from the old columns to the new."""
        changes: list[Change] = []
        for move in self.moves:
            changes.append(move.rename_or_drop)
            if move.new_type:
                old_type = move.old_type or None
                changes.append(Retype(column=move.old, new_type=move.new_type, old_type=old_type))
        return ProjectPatcher(self.index, self._request(changes))

    @cached_property
    def on_contraction(self) -> ProjectPatcher:
        """Finds the code that still reads an old column, beside the new ones."""
        drops = [PlannedDrop(column=move.old) for move in self.moves]
        return ProjectPatcher(self.index, self._request(drops, self._additions))

    def _request(self, changes: Sequence[Change], added: Sequence[Add] = ()) -> PatchRequest:
        table, schemas = self.request.table, self.request.schemas
        own = columns_of(table, schemas)
        others = {name: columns for name, columns in schemas.items() if columns is not own}
        return PatchRequest(
            table=table,
            other_names=self.request.other_names,
            changes=tuple(changes),
            dialect=self.request.dialect,
            schemas={**others, table: self.columns | {each.column: each.type for each in added}},
        )


class TableBuilder(Protocol):
    """The code that builds the table: a dbt node, or SQL that creates it."""

    file: SourceFile
    """Where the table is defined."""
    home: Path
    """The folder of the project that it belongs to."""
    relation: str
    """How a query in that project names the table."""
    tests: Path | None
    """Where the project keeps its tests, if it has a place for them."""

    def is_only_definition(self, file: SourceFile) -> bool:
        """Whether the file holds nothing that could be a consumer."""

    def columns(self, patches: Sequence[FilePatch] = ()) -> Sequence[str] | None:
        """The names that it gives with the patches applied; None if the code does not tell."""

    def edits(self, phase: SchemaPhase) -> list[FilePatch]:
        """The patches that make the phase's change. May raise NeedsPerson, about `file`."""

    def leftovers(self) -> list[FilePatch]:
        """The patches that take out what expand added for the time being, after a person's edit."""

    def steps(self, phase: SchemaPhase) -> list[ManualStep]:
        """What a person does to deploy the phase, in order."""

    def rollback(self, phase: SchemaPhase) -> list[Block]:
        """What to do after they are reverted."""


def text_after(patches: Sequence[FilePatch], path: str, default: str) -> str:
    """A file's text with the patches applied; `default` if none edits it."""
    found = (each for each in patches if each.path == path and each.status == "patched")
    return next((decode(each.patched)[0] for each in found), default)
