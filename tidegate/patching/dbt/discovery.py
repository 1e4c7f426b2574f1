"""Finds the dbt projects in a folder, or the one around it."""

import os
from collections.abc import Sequence
from pathlib import Path

from tidegate.patching.dbt.project import PROJECT_FILE, Project
from tidegate.patching.files import walk


def find_projects(root: Path, locations: Sequence[Path]) -> list[Project]:
    """Innermost first, so that a nested project claims its own files."""
    projects = _surrounding(root)
    folders = [location.parent for location in locations if location.name == PROJECT_FILE]
    for folder in sorted(folders):
        prefix = f"{folder}{os.sep}"
        generated = tuple(each for project in projects for each in project.generated_prefixes)
        if not prefix.startswith(generated):
            inside = [location for location in locations if str(location).startswith(prefix)]
            projects.append(Project(folder, inside, boundary=root if root.is_dir() else folder))
    return projects[::-1]


def _surrounding(root: Path) -> list[Project]:
    """The project of which `root` is a model, or a folder of models."""
    for folder in (root, *root.parents):
        if (folder / PROJECT_FILE).is_file():
            if folder == root:
                break
            project = Project(folder, walk(folder), boundary=folder)
            return [project] if any(each.is_relative_to(root) for each in project.kinds) else []
        if (folder / ".git").exists():
            break
    return []
