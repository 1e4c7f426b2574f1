"""Which of a folder's files are the project's code."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from devstack import tools
from tidegate.code.dbt.package import PROJECT_FILE
from tidegate.code.file_kinds import is_sql
from tidegate.code.files import FileView
from tidegate.code.index import ProjectIndex
from tidegate.core.errors import BadInput

MAX_FILES = 50_000
MAX_FILE_BYTES = 50 * 1024 * 1024
TOOL_FOLDERS = {".git", ".tidegate", ".venv", "__pycache__", "node_modules"}
_WAREHOUSE_SUFFIXES = {".duckdb", ".ddb", ".db", ".sqlite", ".sqlite3", ".wal"}


@dataclass(frozen=True)
class ProjectFolder:
    """A user's folder, and those of its files that are to be pushed."""

    folder: Path
    files: tuple[PurePosixPath, ...]
    notes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The folder's name, in the characters that Gitea allows."""
        return re.sub(r"[^A-Za-z0-9_]+", "-", self.folder.name).strip("-")[:80] or "project"

    @property
    def dbt_roots(self) -> list[PurePosixPath]:
        """Where its dbt projects are. One inside another is a package, not a project."""
        roots = {path.parent for path in self.files if path.name == PROJECT_FILE}
        return sorted(root for root in roots if roots.isdisjoint(root.parents))

    @property
    def plain_sql(self) -> list[PurePosixPath]:
        """The SQL files outside any dbt project."""
        roots = set(self.dbt_roots)
        return [path for path in self.files if is_sql(path) and roots.isdisjoint(path.parents)]


def read_project(folder: Path, stack_folder: Path) -> ProjectFolder:
    """List a folder's code, leaving out ignored files, tools' output and the stack itself."""
    folder = folder.expanduser().resolve()
    if not folder.is_dir() or not os.access(folder, os.R_OK | os.X_OK):
        raise BadInput(
            f"{folder} is not a folder that can be read.", "Name a dbt or SQL project's folder."
        )
    listed = _unignored(folder)
    index = ProjectIndex(FileView(folder, [folder / path for path in listed]))
    wanted = [
        path
        for path in listed
        if not _is_output(path, index)
        and not (folder / path).is_relative_to(stack_folder)
        and os.path.lexists(folder / path)
    ]
    if len(wanted) > MAX_FILES:
        raise BadInput(
            f"{folder} holds more than {MAX_FILES:,} files.",
            "Name the project's own folder, or list the rest in .gitignore.",
        )
    reasons = {path: _why_left_out(folder / path) for path in wanted}
    project = ProjectFolder(
        folder,
        files=tuple(path for path, reason in reasons.items() if not reason),
        notes=tuple(f"{path} was not pushed: {why}." for path, why in reasons.items() if why),
    )
    if not (project.dbt_roots or project.plain_sql):
        raise BadInput(
            f"{folder} holds neither a {PROJECT_FILE} nor a .sql file that git would track.",
            "Name a dbt or SQL project's folder.",
        )
    return project


def _unignored(folder: Path) -> list[PurePosixPath]:
    """What git tracks or would add. Only git knows all the places that ignore rules come from."""
    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    own = tools.run(["git", "-c", "core.fsmonitor=", *listing], folder, tools.git_environment())
    names = own.stdout
    # Not a repository, or a folder that the repository around it ignores.
    if own.returncode or not names:
        with tempfile.TemporaryDirectory() as empty:
            tools.git("init", "--quiet", "--bare", cwd=Path(empty))
            names = tools.git("--git-dir", empty, "--work-tree", folder, *listing, cwd=folder)
    return sorted({PurePosixPath(name) for name in names.split("\0") if name})


def _is_output(path: PurePosixPath, index: ProjectIndex) -> bool:
    return (
        path.suffix.lower() in _WAREHOUSE_SUFFIXES
        or not TOOL_FOLDERS.isdisjoint(path.parts)
        or "site-packages" in path.parts
        or path.name == ".user.yml"  # dbt's id for this machine
        or index.is_generated(index.files.root / path)
    )


def _why_left_out(path: Path) -> str | None:
    if path.is_symlink():
        return None
    if path.is_dir():
        return "it is a repository of its own"
    if not os.access(path, os.R_OK):
        return "it cannot be read"
    if path.stat().st_size > MAX_FILE_BYTES:
        return f"it is larger than {MAX_FILE_BYTES // 2**20} MiB"
    return None
