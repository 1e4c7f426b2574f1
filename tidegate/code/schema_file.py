"""Reads the file given to `--schema`: plain JSON, or the catalog.json of `dbt docs generate`."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tidegate.core.changes import Schemas
from tidegate.core.encoding import decode
from tidegate.core.errors import BadInput
from tidegate.core.table_name import TableName

MAX_SCHEMA_BYTES = 256 * 1024 * 1024
_REMEDY = 'Give JSON such as {"raw.orders": {"id": "integer"}}, or dbt\'s catalog.json.'


def read_schemas(path: Path) -> Schemas:
    """Read each table's columns and their types. Raises BadInput."""
    try:
        if path.stat().st_size > MAX_SCHEMA_BYTES:
            raise BadInput(f"{path} is over the limit of {MAX_SCHEMA_BYTES >> 20} MiB.", _REMEDY)
        document = json.loads(decode(path.read_bytes())[0])
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.", _REMEDY) from error
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not JSON: {error}.", _REMEDY) from error
    try:
        if "metadata" in document and "nodes" in document:
            document = _from_catalog(document)
        return TypeAdapter(Schemas).validate_python(document)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"{path} does not list tables with their columns.", _REMEDY) from error


def _from_catalog(catalog: dict[str, Any]) -> Schemas:
    schemas = {}
    for table in (*catalog["nodes"].values(), *catalog.get("sources", {}).values()):
        parts = (table["metadata"].get(part) for part in ("database", "schema", "name"))
        columns = sorted(table["columns"].values(), key=lambda column: column["index"])
        schemas[".".join(filter(None, parts))] = {each["name"]: each["type"] for each in columns}
    return schemas


def columns_of(table: str, schemas: Schemas) -> dict[str, str] | None:
    """The columns of the one entry that names `table`, with more or fewer qualifiers."""
    wanted = TableName.parse(table).folded()
    matches = []
    for name, columns in schemas.items():
        parts = TableName.parse(name).folded()
        if parts == wanted:
            return columns
        if parts.matches(wanted):
            matches.append(columns)
    return matches[0] if len(matches) == 1 else None
