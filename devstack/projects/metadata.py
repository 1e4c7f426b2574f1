"""What a project tells DataHub: gathered before any server is needed, and then sent."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from devstack import tools
from devstack.files import write_private
from devstack.stack import Stack
from tidegate.catalog.model import Column
from tidegate.core.errors import Refused


@dataclass(frozen=True)
class Table:
    """A warehouse table, as the warehouse's own DataHub connector would describe it."""

    urn: str
    columns: Sequence[Column]
    is_view: bool = False
    upstreams: Sequence[str] = ()
    column_sources: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    """For each column, the datasets and columns that it is made from."""


@dataclass(frozen=True)
class DbtArtifacts:
    """The files that DataHub's dbt connector reads."""

    manifest: Path
    catalog: Path | None
    platform: str


@dataclass
class ProjectMetadata:
    """All that is known of a project's tables."""

    dialect: str | None = None
    tables: list[Table] = field(default_factory=list)
    dbt: list[DbtArtifacts] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What could not be told, and why."""


def dataset_urn(platform: str, name_parts: Sequence[str | None]) -> str:
    """The URN that DataHub's connectors give a table, with its name in lower case."""
    from datahub.metadata.urns import DatasetUrn

    return str(DatasetUrn(platform, ".".join(filter(None, name_parts)).lower()))


def platform_of(dialect: str) -> str:
    """DataHub's name for a dialect's platform."""
    return {"tsql": "mssql"}.get(dialect, dialect)


def proposals(table: Table) -> Iterator[object]:
    """The table's aspects, as they stand in a DataHub metadata file."""
    from datahub.emitter.mce_builder import make_schema_field_urn
    from datahub.emitter.mcp import MetadataChangeProposalWrapper
    from datahub.metadata import schema_classes as aspects
    from datahub.metadata.urns import DatasetUrn

    key = DatasetUrn.from_string(table.urn)
    fields = [
        aspects.SchemaFieldClass(
            fieldPath=column.name,
            type=aspects.SchemaFieldDataTypeClass(getattr(aspects, _type_class(column.type))()),
            nativeDataType=column.type,
            description=column.description or None,
            nullable=True,
        )
        for column in table.columns
    ]
    described: list[aspects._Aspect] = [
        aspects.StatusClass(removed=False),
        aspects.DatasetPropertiesClass(name=key.name.rpartition(".")[2], qualifiedName=key.name),
        aspects.SubTypesClass(["View" if table.is_view else "Table"]),
    ]
    if fields:
        described.append(
            aspects.SchemaMetadataClass(
                key.name, key.platform, 0, "", aspects.OtherSchemaClass(""), fields
            )
        )
    if table.upstreams:
        kind = "VIEW" if table.is_view else "TRANSFORMED"
        edges = [
            aspects.FineGrainedLineageClass(
                upstreamType="FIELD_SET",
                downstreamType="FIELD",
                upstreams=[make_schema_field_urn(*source) for source in sources],
                downstreams=[make_schema_field_urn(table.urn, column)],
            )
            for column, sources in table.column_sources.items()
            if sources
        ]
        upstreams = [aspects.UpstreamClass(urn, kind) for urn in table.upstreams]
        described.append(aspects.UpstreamLineageClass(upstreams, edges))
    for aspect in described:
        yield MetadataChangeProposalWrapper(entityUrn=table.urn, aspect=aspect).to_obj()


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


def _type_class(native: str) -> str:
    from sqlglot import exp
    from sqlglot.errors import SqlglotError

    try:
        kind = exp.DataType.build(native, udt=True)
    except (SqlglotError, ValueError):
        return "NullTypeClass"
    families = {
        "BooleanTypeClass": {exp.DataType.Type.BOOLEAN},
        "DateTypeClass": {exp.DataType.Type.DATE},
        "ArrayTypeClass": {exp.DataType.Type.ARRAY},
        "TimeTypeClass": exp.DataType.TEMPORAL_TYPES,
        "NumberTypeClass": exp.DataType.NUMERIC_TYPES,
        "StringTypeClass": exp.DataType.TEXT_TYPES,
        "RecordTypeClass": exp.DataType.NESTED_TYPES,
    }
    return next((name for name, kinds in families.items() if kind.this in kinds), "NullTypeClass")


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
