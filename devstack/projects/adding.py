"""`dev add`: push a project to Gitea, register it, and tell DataHub about it."""

import os
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from sqlglot.dialects import DIALECT_MODULE_NAMES

from devstack import configuration
from devstack.binaries import Progress
from devstack.projects.dbt_project import describe_dbt
from devstack.projects.folder import ProjectFolder, read_project
from devstack.projects.metadata import ProjectMetadata, ingest
from devstack.projects.pushing import push
from devstack.stack import Stack
from tidegate.code.sql.dialects import rules_to_try
from tidegate.core.errors import Refused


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
