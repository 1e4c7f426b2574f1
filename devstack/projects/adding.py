"""`dev add`: push a project to Gitea, register it, and tell DataHub about it.

What has changed in the folder goes on top of whatever was merged in Gitea meanwhile.
"""

import hashlib
import json
import os
import shutil
import stat
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

from sqlglot.dialects import DIALECT_MODULE_NAMES

from devstack import configuration, tools
from devstack.binaries import Progress
from devstack.files import write_private
from devstack.gitea import PERSON, GiteaUser
from devstack.projects.dbt_project import describe_dbt
from devstack.projects.folder import ProjectFolder, read_project
from devstack.projects.metadata import ProjectMetadata, ingest
from devstack.stack import Stack
from tidegate.code.sql.dialects import rules_to_try
from tidegate.core.errors import Refused

BRANCH = "main"


@dataclass(frozen=True)
class AddedProject:
    """What `dev add` pushed and ingested."""

    repository: str
    url: str
    commit: str
    files: int
    dialect: str | None
    ingested: bool
    datasets: list[str]
    """The warehouse tables whose own schemas were ingested."""
    notes: list[str]


def add(stack: Stack, folder: Path, dialect: str | None, report: Progress) -> AddedProject:
    """Push a project to the stack's Gitea, register it, and ingest its metadata."""
    if dialect:
        dialect = type(rules_to_try(dialect)[0].parser).__name__.lower()
    project = read_project(folder, stack.folder)
    with stack.in_use():
        workspace = workspace_of(project, stack)
        repository = stack.person.ensure_repository(workspace.name)
        registered = configuration.registered_dialect(stack.config, repository)
        report(f"Pushing {project.folder} to {repository}")
        commit = push(project, stack.person, repository, workspace)
        metadata = ProjectMetadata(dialect or registered, notes=list(project.notes))
        _describe(project, workspace, metadata, report)
        configuration.register(stack.config, repository, stack.gitea.url, metadata.dialect)
        ingested = bool(metadata.tables or metadata.dbt)
        if ingested:
            report("Ingesting into DataHub")
            try:
                ingest(metadata, stack, workspace)
            except Refused as error:
                ingested = False
                metadata.notes.append(str(error))
    return AddedProject(
        repository=repository,
        url=f"{stack.gitea.url}/{repository}",
        commit=commit,
        files=len(project.files),
        dialect=metadata.dialect,
        ingested=ingested,
        datasets=sorted({table.urn for table in metadata.tables}),
        notes=metadata.notes,
    )


def workspace_of(project: ProjectFolder, stack: Stack) -> Path:
    """The project's folder in the stack. Its name is the repository's, and no other's."""
    source = os.fsencode(project.folder)
    for number in count(1):
        name = project.name.lower() + (f"-{number}" if number > 1 else "")
        marker = stack.folder / "projects" / name / "source"
        if not marker.exists() or marker.read_bytes() == source:
            break
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.write_bytes(source)
    return marker.parent


def push(project: ProjectFolder, person: GiteaUser, repository: str, workspace: Path) -> str:
    """Commit and push the files that changed since the last push. Returns the branch's head."""
    clone, record = workspace / "clone", workspace / "pushed.json"
    git = partial(tools.git, cwd=clone, env=_signed_in_as(person))
    remote = f"{person.url}/{repository}.git"
    shutil.rmtree(clone, ignore_errors=True)
    (clone / ".git" / "info").mkdir(parents=True)
    # The files' bytes are pushed as they are, whatever the project's .gitattributes would do.
    (clone / ".git" / "info" / "attributes").write_text("* -text -filter -ident\n")
    git("init", "--quiet")
    before: dict[str, str] = {}
    exists = bool(git("ls-remote", remote, f"refs/heads/{BRANCH}"))
    if exists:
        git("fetch", "--quiet", remote, BRANCH)
        git("reset", "--quiet", "--hard", "FETCH_HEAD")
        before = json.loads(record.read_text()) if record.exists() else {}

    now = {str(path): _fingerprint(project.folder / path) for path in project.files}
    for name in before.keys() - now.keys():
        _clear_path(clone, name)
    for name, _ in now.items() - before.items():
        _clear_path(clone, name)
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(project.folder / name, clone / name, follow_symlinks=False)
    git("add", "--all", "--force")
    if git("status", "--porcelain"):
        git("commit", "--quiet", "--message", f"{'Update' if exists else 'Add'} {project.name}")
        git("push", "--quiet", remote, f"HEAD:refs/heads/{BRANCH}")
    write_private(record, json.dumps(now))
    return git("rev-parse", "HEAD").strip()


def _describe(
    project: ProjectFolder, workspace: Path, into: ProjectMetadata, report: Progress
) -> None:
    for root in project.dbt_roots:
        own = workspace / "-".join(("dbt", *root.parts))
        describe_dbt(project.folder / root, own, into, report)
    if into.dialect and into.dialect not in DIALECT_MODULE_NAMES:
        into.notes.append(
            f"There is no SQL dialect for {into.dialect}. Pass the nearest as --dialect."
        )
        into.dialect = None
    if project.plain_sql:
        # DataHub's SQL parser takes seconds to import.
        from devstack.projects.plain_sql import describe_sql

        describe_sql(project, into)


def _signed_in_as(person: GiteaUser) -> dict[str, str]:
    settings = {
        "user.name": PERSON,
        "user.email": f"{PERSON}@example.com",
        "http.extraHeader": f"Authorization: token {person.token}",
        "gc.auto": "0",
        "maintenance.auto": "false",
    }
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env


def _fingerprint(path: Path) -> str:
    content = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
    return f"{stat.filemode(path.lstat().st_mode)[:4]} {hashlib.sha256(content).hexdigest()}"


def _clear_path(clone: Path, name: str) -> None:
    """Removes what is at `name`, or the file or link that is where a folder above it must be."""
    path = clone
    for part in Path(name).parts:
        path /= part
        if path.is_symlink() or path.is_file():
            path.unlink()
            return
    shutil.rmtree(path, ignore_errors=True)
