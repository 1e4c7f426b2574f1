"""One repository's files, and the patchers that judge them under each phase's change."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from tidegate.change.analysis import PackageRequest
from tidegate.change.migration.moves import catalog_columns, moves_of
from tidegate.code.dbt.render import Template, templates_in
from tidegate.code.index import ProjectIndex
from tidegate.code.schema_file import columns_of
from tidegate.core.changes import Add, Change, Drop, PlannedDrop, Rename, Retype
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.folder import assign_patchers
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import Patcher

Patchers = Mapping[Path, Patcher]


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

    def path(self, location: Path) -> str:
        """The location as reports show it."""
        return self.index.files.path(location)

    @cached_property
    def renderers(self) -> list[ChangeRenderer]:
        """A renderer for each dbt project, before and after the expansion."""
        return [
            ChangeRenderer(each, self.expansion) for each in self.index.lookups(self.request.table)
        ]

    def templates(self, location: Path, text: str) -> list[tuple[ChangeRenderer, Template]]:
        """What dbt makes of `text` at a place, which may be new. Empty outside dbt."""
        for renderer in self.renderers if location.suffix.lower() == ".sql" else ():
            project = renderer.manifest.project
            is_new_test = location.parent == project.tests_folder and not location.exists()
            if location in project.kinds or is_new_test:
                return [(renderer, each) for each in templates_in(location, text, project)]
        return []

    @cached_property
    def on_expansion(self) -> Patchers:
        """Patchers that find the stars and the names that the new columns would alter."""
        return self._patchers(self.expansion)

    @cached_property
    def on_migration(self) -> Patchers:
        """Patchers that move readers from the old columns to the new."""
        changes: list[Change] = []
        for move in self.moves:
            old = move.old
            changes.append(Rename(column=old, new_name=move.new) if move.new else Drop(column=old))
            if move.new_type:
                changes.append(
                    Retype(column=old, new_type=move.new_type, old_type=move.old_type or None)
                )
        return self._patchers(self._request(changes))

    @cached_property
    def on_contraction(self) -> Patchers:
        """Patchers that find the code that still reads an old column, beside the new ones."""
        drops = [PlannedDrop(column=move.old) for move in self.moves]
        return self._patchers(self._request(drops, self._additions))

    def _patchers(self, request: PatchRequest) -> Patchers:
        return dict(assign_patchers(self.index, request))

    def _request(self, changes: Sequence[Change], added: Sequence[Add] = ()) -> PatchRequest:
        table, schemas = self.request.table, self.request.schemas
        own = columns_of(table, schemas)
        others = {name: columns for name, columns in schemas.items() if columns is not own}
        return PatchRequest(
            table=table,
            changes=tuple(changes),
            dialect=self.request.dialect,
            schemas={**others, table: self.columns | {each.column: each.type for each in added}},
        )
