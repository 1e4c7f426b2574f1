"""One repository's files, and the patchers that judge them under a supposed change."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from tidegate.change.analysis import PackageRequest
from tidegate.change.migration.moves import catalog_columns, moves_of
from tidegate.code.dbt.instrument import Excerpt
from tidegate.code.dbt.project import find_projects
from tidegate.code.dbt.render import Model, Renderer
from tidegate.code.dbt.world import World
from tidegate.code.ddl.history import History
from tidegate.code.files import walk
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.words import columns_of
from tidegate.core.changes import Drop, Rename, Retype, SchemaChange
from tidegate.core.errors import BadInput
from tidegate.patching.dbt.patcher import DbtPatcher, models_in, profile_dialect
from tidegate.patching.folder import assign
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import Patcher

UNUSED_NAME = "tidegate_added"
"""Stands for a new column, so that only stars and listings can depend on it."""

Patchers = Mapping[Path, Patcher]


class Checkout:
    def __init__(self, root: Path, request: PackageRequest, honour_ignores: bool = True) -> None:
        if not root.is_dir():
            raise BadInput(f"{root} is not a folder.", "Give the path of a checkout.")
        self.root = root.resolve()
        self.request = request
        self._honours_ignores = honour_ignores
        self.moves = moves_of(request)
        self.kept = tuple(move for move in self.moves if move.new)
        """The moves that have a successor."""
        self.columns = catalog_columns(request)
        self.locations = list(walk(self.root, honour_ignores=honour_ignores))
        self.projects = find_projects(self.root, self.locations)
        profiles = filter(None, map(profile_dialect, self.projects))
        self.dialects = rules_to_try(request.dialect or next(profiles, None))
        self.rules = self.dialects[0]
        self._added = {move.new: move.new_type or move.old_type for move in self.kept}

    @property
    def probe(self) -> PatchRequest:
        """Before this change the table has a column more than today, and after it is as today."""
        return self._supposing([Drop(column=UNUSED_NAME)], {UNUSED_NAME: "text"})

    def with_columns(self, built: Sequence[str]) -> "Checkout":
        """The code that builds the table may have gained or lost columns since the request."""
        names = {name.lower(): name for name in built}
        for move in self.moves:
            names.pop(move.new.lower(), None)
            names.setdefault(move.old.lower(), move.old)
        known = {name.lower(): name for name in self.columns}
        if names.keys() == known.keys():
            return self
        current = Checkout(self.root, self.request, self._honours_ignores)
        spellings = (known.get(key, name) for key, name in names.items())
        current.columns = {name: self.columns.get(name, "") for name in spellings}
        return current

    def path(self, location: Path) -> str:
        return location.relative_to(self.root).as_posix()

    @cached_property
    def plain_sql(self) -> list[Path]:
        """The SQL files outside dbt."""
        generated = tuple(each for project in self.projects for each in project.generated_prefixes)
        return [
            location
            for location in self.locations
            if location.suffix.lower() in (".sql", ".ddl")
            and not str(location).startswith(generated)
            and not any(location in project.kinds for project in self.projects)
        ]

    @cached_property
    def history(self) -> History:
        return History(self.plain_sql, self.dialects)

    @cached_property
    def dbt(self) -> list[tuple[World, Renderer]]:
        patchers = [DbtPatcher(project, self.probe) for project in self.projects]
        return [(patcher.world, patcher.renderer) for patcher in patchers]

    def templates(self, location: Path, text: str) -> list[tuple[Renderer, Model]]:
        """What dbt makes of `text` at a place, which may be new. Empty outside dbt."""
        for world, renderer in self.dbt if location.suffix.lower() == ".sql" else ():
            project = world.project
            if location in project.kinds:
                return [(renderer, model) for model in models_in(location, text, project)]
            if location.parent == tests_folder(world) and not location.exists():
                return [(renderer, Model(location.stem, project, Excerpt(text, str(location))))]
        return []

    @cached_property
    def on_any_addition(self) -> Patchers:
        """Find the code that depends on how many columns there are."""
        return self._patchers(self.probe)

    @cached_property
    def on_new_names(self) -> Patchers:
        """Qualify the names that the new columns would capture or make ambiguous."""
        renames = [
            Rename(column=f"{UNUSED_NAME}_{index}", new_name=move.new)
            for index, move in enumerate(self.kept)
        ]
        return self._patchers(self._supposing(renames, {each.column: "text" for each in renames}))

    @cached_property
    def on_rollback(self) -> Patchers:
        """Find the code that depends on the new columns, once they exist."""
        drops = [Drop(column=move.new) for move in self.kept]
        return self._patchers(self._supposing(drops, self._added))

    @cached_property
    def on_migration(self) -> Patchers:
        changes: list[SchemaChange] = []
        for move in self.moves:
            old = move.old
            changes.append(Rename(column=old, new_name=move.new) if move.new else Drop(column=old))
            if move.new_type:
                changes.append(
                    Retype(column=old, new_type=move.new_type, old_type=move.old_type or None)
                )
        return self._patchers(self._supposing(changes, {}))

    @cached_property
    def on_contraction(self) -> Patchers:
        """Find the code that still resolves to an old column, with the new ones beside it."""
        drops = [Drop(column=move.old) for move in self.moves]
        return self._patchers(self._supposing(drops, self._added))

    def _patchers(self, request: PatchRequest) -> Patchers:
        return dict(assign(self.root, self.locations, request))

    def _supposing(self, changes: Sequence[SchemaChange], added: dict[str, str]) -> PatchRequest:
        table, schemas = self.request.table, self.request.schemas
        own = columns_of(table, schemas)
        others = {name: columns for name, columns in schemas.items() if columns is not own}
        return PatchRequest(
            table=table,
            changes=tuple(changes),
            dialect=self.request.dialect,
            schemas={**others, table: self.columns | added},
        )


def tests_folder(world: World) -> Path:
    given = world.project.settings.get("test-paths") or "tests"
    return Path(world.project.prefix(given[0] if isinstance(given, list) else given))
