"""A dbt project on disk: its settings, its files and its installed packages."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from tidegate.code.dbt.yaml_nodes import (
    InvalidYaml,
    Node,
    as_mapping,
    child,
    compose,
    items,
    load_mapping,
    text_of,
)
from tidegate.code.files import FileView

PROJECT_FILE = "dbt_project.yml"
YAML_SUFFIXES = (".yml", ".yaml")
# For each kind of file: the settings that name its folders, newest first, and the default.
_FOLDERS = {
    "model": (("model-paths", "source-paths"), ["models"]),
    "seed": (("seed-paths", "data-paths"), ["seeds"]),
    "snapshot": (("snapshot-paths",), ["snapshots"]),
    "analysis": (("analysis-paths",), ["analyses"]),
    "test": (("test-paths",), ["tests"]),
    "macro": (("macro-paths",), ["macros"]),
}
_DIALECT_OF_ADAPTER = {"sqlserver": "tsql", "synapse": "tsql", "fabric": "tsql", "athena": "trino"}
_ADAPTERS_NAMED_AS_DIALECTS = {
    *("snowflake", "bigquery", "postgres", "redshift", "databricks", "spark"),
    *("trino", "duckdb", "mysql", "clickhouse", "oracle", "sqlite"),
}


class Package:
    """The files under one dbt_project.yml."""

    def __init__(self, files: FileView, folder: Path, locations: Iterable[Path]) -> None:
        self.folder = folder
        self._files = files
        self._trees: dict[Path, Node | None] = {}
        self.settings = self._load(PROJECT_FILE)
        self.name = str(self.settings.get("name", folder.name))
        prefixes = [
            (kind, self.prefix(relative))
            for kind, (keys, default) in _FOLDERS.items()
            for relative in self._folders(keys, default)
        ]
        prefixes.sort(key=lambda entry: -len(entry[1]))
        own = self.prefix(".")
        self.kinds: dict[Path, str] = {}
        """For each of dbt's files, whether it is among the models, seeds, macros and so on."""
        for location in locations:
            path = str(location)
            kinds = (kind for kind, prefix in prefixes if path.startswith(prefix))
            if path.startswith(own) and (kind := next(kinds, None)):
                self.kinds[location] = kind

    def _folders(self, keys: tuple[str, ...], default: list[str]) -> list[Any]:
        given = next((self.settings[key] for key in keys if key in self.settings), default)
        return given if isinstance(given, list) else [given]

    def prefix(self, relative: object) -> str:
        """How the paths under one of the package's folders begin."""
        return os.path.normpath(self.folder / str(relative)) + os.sep

    def text(self, location: Path) -> str:
        """A file's text; empty if it is unreadable."""
        return self._files.text(location)

    def _load(self, relative: str) -> dict[str, Any]:
        try:
            return load_mapping(self.text(self.folder / relative))
        except InvalidYaml:
            return {}

    def tree(self, location: Path) -> Node | None:
        """A YAML file's nodes. Raises InvalidYaml."""
        if location not in self._trees:
            self._trees[location] = compose(self.text(location))
        return self._trees[location]

    def files(self, kinds: Iterable[str], *suffixes: str) -> list[Path]:
        return [
            location
            for location, kind in self.kinds.items()
            if kind in kinds and location.name.lower().endswith(suffixes)
        ]

    @cached_property
    def _yaml_texts(self) -> list[tuple[Path, str]]:
        return [(each, self.text(each).lower()) for each in self.files(_FOLDERS, *YAML_SUFFIXES)]

    def entries(self, section: str, mentioning: str) -> Iterator[Node]:
        """The items of a top-level list such as `sources`, in the files that hold a word."""
        return (entry for _, entry in self.located_entries(section, mentioning))

    def located_entries(
        self, section: str, mentioning: str, *, as_key: bool = False
    ) -> Iterator[tuple[Path, Node]]:
        """Like `entries`, each with its file. With `as_key`, a colon must follow the word."""
        word = mentioning.lower()
        for location, lowered in self._yaml_texts:
            if word not in lowered or section not in lowered:
                continue
            if not as_key or re.search(rf"{re.escape(word)}\W{{0,9}}:", lowered):
                with suppress(InvalidYaml):
                    for entry in items(child(self.tree(location), section)):
                        yield location, entry

    def entry(self, section: str, name: str) -> Node | None:
        found = self.entries(section, name)
        return next((node for node in found if text_of(node, "name") == name), None)


class DbtProject(Package):
    """The package that dbt is run in. Nothing outside it or the view's root is read."""

    def __init__(self, files: FileView, folder: Path) -> None:
        is_in_view = folder.is_relative_to(files.root)
        super().__init__(files, folder, files.locations if is_in_view else files.walk(folder))
        self._boundary = files.root if is_in_view else folder
        installed = self.settings.get("packages-install-path", "dbt_packages")
        self._install_folders = sorted({str(installed), "dbt_packages", "dbt_modules"})
        generated = [*self._install_folders, self.settings.get("target-path", "target"), "logs"]
        own = self.prefix(".")
        self._generated_prefixes = tuple(
            prefix for prefix in map(self.prefix, generated) if not own.startswith(prefix)
        )

    def is_generated(self, location: Path) -> bool:
        """Whether the file is in a folder that dbt fills: its output, logs or packages."""
        return str(location).startswith(self._generated_prefixes)

    @property
    def tests_folder(self) -> Path:
        """Where a new singular test goes."""
        given = self.settings.get("test-paths") or "tests"
        return Path(self.prefix(given[0] if isinstance(given, list) else given))

    @cached_property
    def packages(self) -> list[Package]:
        """The project itself, then what `dbt deps` installed, then local packages."""
        folders = [
            folder
            for name in self._install_folders
            if self._inside(self.folder / name)
            for folder in sorted((self.folder / name).glob("*"))
        ]
        for listing in ("packages.yml", "dependencies.yml"):
            listed = self._load(listing).get("packages")
            for entry in listed if isinstance(listed, list) else []:
                if "local" in as_mapping(entry):
                    folders.append(self.folder / str(entry["local"]))
        found: dict[str, Package] = {self.name: self}
        for folder in folders:
            if self._inside(folder) and (folder / PROJECT_FILE).is_file():
                locations = self._files.walk(folder.resolve(), honour_ignores=False)
                package = Package(self._files, folder.resolve(), locations)
                found.setdefault(package.name, package)
        return list(found.values())

    def _inside(self, folder: Path) -> bool:
        return Path(os.path.realpath(folder)).is_relative_to(self._boundary)

    @cached_property
    def installed_models(self) -> dict[Path, Package]:
        """The models of installed packages, which run with the project's own."""
        return {
            location: package
            for package in self.packages[1:]
            for location in package.files(["model", "snapshot"], ".sql")
            if self.is_generated(location)
        }

    @cached_property
    def outputs(self) -> list[dict[str, Any]]:
        """The targets of a profiles.yml kept in the project, the default one first."""
        for folder in (".", "profiles", ".dbt", "config", "ci"):
            if self._inside(self.folder / folder):
                profiles = self._load(f"{folder}/profiles.yml")
                profile = as_mapping(profiles.get(str(self.settings.get("profile"))))
                outputs = as_mapping(profile.get("outputs"))
                if outputs:
                    names = sorted(outputs, key=lambda name: name != profile.get("target"))
                    return [{**as_mapping(outputs[name]), "name": name} for name in names]
        return []

    @property
    def profile_dialect(self) -> str | None:
        """The SQL dialect of the default target's adapter."""
        adapter = next((str(output.get("type")) for output in self.outputs), "")
        is_dialect = adapter in _ADAPTERS_NAMED_AS_DIALECTS
        return adapter if is_dialect else _DIALECT_OF_ADAPTER.get(adapter)

    def variables(self, package: Package) -> dict[str, Any]:
        """The vars that a package sees. The project's values beat the package's own defaults."""
        found: dict[str, Any] = {}
        for owner in (package, self):
            declared = as_mapping(owner.settings.get("vars"))
            found |= declared | as_mapping(declared.get(package.name))
        return found


def find_projects(files: FileView) -> list[DbtProject]:
    """The dbt projects in view, the innermost first, so that each claims its own files."""
    projects = _surrounding(files)
    for folder in sorted(each.parent for each in files.locations if each.name == PROJECT_FILE):
        if not any(project.is_generated(folder / PROJECT_FILE) for project in projects):
            projects.append(DbtProject(files, folder))
    return projects[::-1]


def project_around(path: Path) -> Path | None:
    """The nearest folder with a dbt_project.yml, at or above `path` in the same repository."""
    for folder in (path, *path.parents):
        if (folder / PROJECT_FILE).is_file():
            return folder
        if (folder / ".git").exists():
            break
    return None


def _surrounding(files: FileView) -> list[DbtProject]:
    """The project of which the view's root is a model, or a folder of models."""
    root, folder = files.root, project_around(files.root)
    if folder is None or folder == root:
        return []
    project = DbtProject(files, folder)
    return [project] if any(each.is_relative_to(root) for each in project.kinds) else []
