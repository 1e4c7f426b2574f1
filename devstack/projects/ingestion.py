"""Sends a project's metadata to DataHub."""

import json
import sys
from pathlib import Path

from devstack import tools
from devstack.files import write_private
from devstack.projects.metadata import DbtArtifacts, ProjectMetadata, proposals
from devstack.stack import Stack
from tidegate.core.errors import Refused


def ingest(metadata: ProjectMetadata, stack: Stack, workspace: Path) -> None:
    """Send the tables and the dbt artifacts to the stack's DataHub."""
    # DataHub's SDK takes seconds to import, which a mistyped command should not wait for.
    from devstack.metadata_files import load_files

    # The tables go first: DataHub's dbt connector reads their columns back for its lineage.
    if metadata.tables:
        file = workspace / "tables.json"
        write_private(file, json.dumps([p for table in metadata.tables for p in proposals(table)]))
        load_files([file], stack.datahub_url, None)
    for artifacts in metadata.dbt:
        _ingest_dbt(artifacts, stack, workspace)


def _ingest_dbt(artifacts: DbtArtifacts, stack: Stack, workspace: Path) -> None:
    source = {
        "manifest_path": str(artifacts.manifest),
        "catalog_path": artifacts.catalog and str(artifacts.catalog),
        "target_platform": artifacts.platform,
        "use_identifiers": True,
        "convert_urns_to_lowercase": True,
    }
    recipe, log = workspace / "recipe.yml", stack.folder / "logs" / "ingest.log"
    sink = {"type": "datahub-rest", "config": {"server": stack.datahub_url}}
    write_private(recipe, json.dumps({"source": {"type": "dbt", "config": source}, "sink": sink}))
    command = [sys.executable, "-P", "-m", "datahub", "ingest", "run", "--config", str(recipe)]
    # Its own home, because the command keeps a client id and logs there.
    env = stack.command_environment() | {"HOME": str(workspace)}
    done = tools.run([*command, "--no-progress", "--no-spinner"], workspace, env)
    log.write_text(done.stderr + done.stdout, errors="replace")
    if done.returncode:
        raise Refused(f"`datahub ingest` failed on {artifacts.manifest}.", f"See {log}.")
