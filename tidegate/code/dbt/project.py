"""A dbt project on disk: its settings, its files and its installed packages."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml.nodes import Node

from tidegate.code.dbt.yaml_nodes import (
    InvalidYaml,
    as_mapping,
    child,
    compose,
    items,
    load_mapping,
    text_of,
)
from tidegate.code.files import Unreadable, read_source, walk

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


class Package:
    """The files under one dbt_project.yml."""

    def __init__(self, folder: Path, locations: Iterable[Path]) -> None:
        self.folder = folder
        self._texts: dict[Path, str] = {}
        self._trees: dict[Path, Node | None] = {}
        self.settings = self.load(PROJECT_FILE)
        self.name = str(self.settings.get("name", folder.name))
        prefixes = [
            (kind, self.prefix(relative))
            for kind, (keys, default) in _FOLDERS.items()
            for relative in self._folders(keys, default)
        ]
        prefixes.sort(key=lambda entry: -len(entry[1]))
        self.kinds: dict[Path, str] = {}
        for location in locations:
            path = str(location)
            kind = next((kind for kind, prefix in prefixes if path.startswith(prefix)), None)
            if kind:
                self.kinds[location] = kind

    def _folders(self, keys: tuple[str, ...], default: list[str]) -> list[Any]:
        given = next((self.settings[key] for key in keys if key in self.settings), default)
        return given if isinstance(given, list) else [given]

    def prefix(self, relative: object) -> str:
        return os.path.normpath(self.folder / str(relative)) + os.sep

    def text(self, location: Path) -> str:
        """Empty if unreadable: the folder engine reports such a file when its own turn comes."""
        if location not in self._texts:
            try:
                self._texts[location] = "" if location.is_symlink() else read_source(location).text
            except Unreadable:
                self._texts[location] = ""
        return self._texts[location]

    def load(self, relative: str) -> dict[str, Any]:
        try:
            return load_mapping(self.text(self.folder / relative))
        except InvalidYaml:
            return {}

    def tree(self, location: Path) -> Node | None:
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
        for location, lowered in self._yaml_texts:
            if mentioning.lower() in lowered and section in lowered:
                try:
                    yield from items(child(self.tree(location), section))
                except InvalidYaml:
                    continue

    def entry(self, section: str, name: str) -> Node | None:
        found = self.entries(section, name)
        return next((node for node in found if text_of(node, "name") == name), None)


class DbtProject(Package):
    """The package that dbt is run in. Nothing outside `boundary` is read."""

    def __init__(self, folder: Path, locations: Iterable[Path], boundary: Path) -> None:
        super().__init__(folder, locations)
        self._boundary = boundary
        installed = self.settings.get("packages-install-path", "dbt_packages")
        self._install_folders = sorted({str(installed), "dbt_packages", "dbt_modules"})
        generated = [*self._install_folders, self.settings.get("target-path", "target"), "logs"]
        own = self.prefix(".")
        self.generated_prefixes = [
            prefix for prefix in map(self.prefix, generated) if not own.startswith(prefix)
        ]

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
            listed = self.load(listing).get("packages")
            for entry in listed if isinstance(listed, list) else []:
                if "local" in as_mapping(entry):
                    folders.append(self.folder / str(entry["local"]))
        found: dict[str, Package] = {self.name: self}
        for folder in folders:
            if self._inside(folder) and (folder / PROJECT_FILE).is_file():
                package = Package(folder.resolve(), walk(folder.resolve(), honour_ignores=False))
                found.setdefault(package.name, package)
        return list(found.values())

    def _inside(self, folder: Path) -> bool:
        return Path(os.path.realpath(folder)).is_relative_to(self._boundary)

    @cached_property
    def installed_models(self) -> dict[Path, Package]:
        """These run with the project's own models, so a change can break them too."""
        return {
            location: package
            for package in self.packages[1:]
            for location in package.files(["model", "snapshot"], ".sql")
            if str(location).startswith(tuple(self.generated_prefixes))
        }

    @cached_property
    def outputs(self) -> list[dict[str, Any]]:
        """The targets of a profiles.yml kept in the project, the default one first."""
        for folder in (".", "profiles", ".dbt", "config", "ci"):
            if self._inside(self.folder / folder):
                profiles = self.load(f"{folder}/profiles.yml")
                profile = as_mapping(profiles.get(str(self.settings.get("profile"))))
                outputs = as_mapping(profile.get("outputs"))
                if outputs:
                    names = sorted(outputs, key=lambda name: name != profile.get("target"))
                    return [{**as_mapping(outputs[name]), "name": name} for name in names]
        return []

    def variables(self, package: Package) -> dict[str, Any]:
        """As dbt ranks them: the project's values beat the package's own defaults."""
        found: dict[str, Any] = {}
        for owner in (package, self):
            declared = as_mapping(owner.settings.get("vars"))
            found |= declared | as_mapping(declared.get(package.name))
        return found


def find_projects(root: Path, locations: Sequence[Path]) -> list[DbtProject]:
    """Innermost first, so that a nested project claims its own files."""
    projects = _surrounding(root)
    folders = [location.parent for location in locations if location.name == PROJECT_FILE]
    for folder in sorted(folders):
        prefix = f"{folder}{os.sep}"
        generated = tuple(each for project in projects for each in project.generated_prefixes)
        if not prefix.startswith(generated):
            inside = [location for location in locations if str(location).startswith(prefix)]
            projects.append(DbtProject(folder, inside, boundary=root if root.is_dir() else folder))
    return projects[::-1]


def _surrounding(root: Path) -> list[DbtProject]:
    """The project of which `root` is a model, or a folder of models."""
    for folder in (root, *root.parents):
        if (folder / PROJECT_FILE).is_file():
            if folder == root:
                break
            project = DbtProject(folder, walk(folder), boundary=folder)
            return [project] if any(each.is_relative_to(root) for each in project.kinds) else []
        if (folder / ".git").exists():
            break
    return []
