"""Has dbt's YAML follow the tables whose columns have changed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from tidegate.code.dbt.calls import CallKey
from tidegate.code.dbt.lookup import TableLookup
from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.package import PROJECT_FILE, YAML_SUFFIXES, suffix_of
from tidegate.code.dbt.yaml_nodes import InvalidYaml, compose
from tidegate.code.files import Unreadable
from tidegate.core.changes import Change
from tidegate.patching.dbt.properties import PropertiesPatch
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.model import PatchRequest, changed_columns
from tidegate.patching.patcher import FileResult
from tidegate.patching.refactoring.draft import Draft
from tidegate.patching.refactoring.tables import RefactoredTable


class _TablesLookup(TableLookup):
    """Several tables with the same changes. To YAML, which joins none of them, they are one."""

    def __init__(self, first: TableLookup, keys: dict[CallKey, str]) -> None:
        super().__init__(first.names, first.name)
        self.keys = keys


def follow_in_yaml(draft: Draft, request: PatchRequest, tables: Sequence[RefactoredTable]) -> None:
    """Edit what describes, tests or mocks the tables, in every dbt project."""
    for number, manifest in enumerate(draft.original.dbt):
        for group, changes in _by_change(tables).items():
            lookups = [tables[each].found.lookups[number] for each in group]
            keys = {key: doubt for each in lookups for key, doubt in each.keys.items()}
            if keys:
                asked = request.replace(table=str(lookups[0].name), changes=tuple(changes))
                renderer = ChangeRenderer(_TablesLookup(lookups[0], keys), asked)
                _edit(draft, renderer, yaml_files(manifest))


def yaml_files(manifest: Manifest) -> list[Path]:
    """The YAML of a project and of its local packages."""
    own = (each for each in manifest.project.packages if not each.is_installed)
    listed = (e for package in own for e in package.kinds if suffix_of(e) in YAML_SUFFIXES)
    return [manifest.project.folder / PROJECT_FILE, *dict.fromkeys(listed)]


def _by_change(tables: Sequence[RefactoredTable]) -> dict[tuple[int, ...], list[Change]]:
    """The changes that exactly the same tables have, under the places of those tables."""
    groups: dict[tuple[int, ...], list[Change]] = defaultdict(list)
    for change in dict.fromkeys(change for each in tables for change in each.changes):
        groups[tuple(n for n, each in enumerate(tables) if change in each.changes)].append(change)
    return groups


def _edit(draft: Draft, renderer: ChangeRenderer, files: Iterable[Path]) -> None:
    columns = changed_columns(renderer.request)
    for location in files:
        with suppress(InvalidYaml, Unreadable):  # the patcher reports those
            text = draft.read(location).text
            if columns.occur_in(text) or "equality" in text:
                patch = PropertiesPatch(renderer, {}, text, lambda *_: FileResult())
                draft.apply(location, patch.result(compose(text)))
