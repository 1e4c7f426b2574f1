"""Saves a catalog snapshot as a file, so that an assessment can be replayed without DataHub."""

import json
from collections.abc import Sequence
from typing import Any

from tidegate.catalog.model import Dataset, SchemaVersion
from tidegate.catalog.schemas import Schema
from tidegate.catalog.siblings import dataset_name_parts, name_ends_in
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.core.changes import Change, as_flags
from tidegate.core.errors import BadInput
from tidegate.core.urns import urn_in_page_url
from tidegate.core.value import digest_of
from tidegate.core.wording import listed

FORMAT = "tidegate-snapshot"
FORMAT_VERSION = 1
MAX_BYTES = 64 * 1024 * 1024

_RECORD_AGAIN = "Record it again with --save-snapshot."


def dump_snapshot(snapshot: CatalogSnapshot, changes: Sequence[Change]) -> bytes:
    """Encode a snapshot as JSON in ASCII, so that no editor's choice of encoding can alter it."""
    recorded = snapshot.model_dump(mode="json")
    # The order of a table's columns matters, and a formatter may sort an object's keys.
    recorded["schemas"] = {t: list(columns.items()) for t, columns in recorded["schemas"].items()}
    body = {"format": FORMAT, "format_version": FORMAT_VERSION, "recorded_for": as_flags(changes)}
    document = _parse(json.dumps(body | {"surroundings": recorded}).encode())
    content = f"{json.dumps({'checksum': digest_of(document), **document}, indent=1)}\n".encode()
    _refuse_if_large(content, "Lower datahub.max_lineage_assets, or assess without a snapshot.")
    return content


def load_snapshot(content: bytes) -> CatalogSnapshot:
    """Decode a snapshot file, or raise BadInput.

    The checksum is of the values, not the bytes. It shows accidents, and is no signature.
    """
    _refuse_if_large(content, "Give a file written by --save-snapshot.")
    try:
        document = _parse(content)
    except (ValueError, RecursionError):
        raise BadInput("The snapshot is cut short, or is not JSON.", _RECORD_AGAIN) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BadInput("That file is no snapshot.", "Give a file written by --save-snapshot.")
    version = document.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise BadInput(f"The snapshot is in format {version}.", "Upgrade tidegate to read it.")
    try:
        if document.pop("checksum", None) != digest_of(document):
            raise BadInput("The snapshot was altered: its checksum does not match.", _RECORD_AGAIN)
        recorded = document["surroundings"]
        schemas = {table: dict(columns) for table, columns in recorded["schemas"].items()}
        return CatalogSnapshot.model_validate(recorded | {"schemas": schemas})
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadInput("The snapshot does not hold what one should.", _RECORD_AGAIN) from None


def require_recorded(recorded: CatalogSnapshot, dataset: str, changes: Sequence[Change]) -> None:
    """Refuse a replay for another table, or for other columns than lineage was traced for.

    `dataset` is as a person typed it. What happens to the columns may differ from the recording.
    """
    if not _is_name_of(dataset.strip(), recorded.dataset):
        raise BadInput(
            f"The snapshot is of {recorded.dataset.table}, not of {dataset[:200]!r}.",
            "Name that table, or record the other with --save-snapshot.",
        )
    schema = Schema(SchemaVersion(version=recorded.schema_version, columns=recorded.columns))
    asked = {known.name if (known := schema.find(c.column)) else c.column for c in changes}
    if asked != set(recorded.impact.columns):
        raise BadInput(
            f"The snapshot was recorded for {listed(sorted(recorded.impact.columns))}, "
            f"not for {listed(sorted(asked))}.",
            "Change exactly those columns, or record another with --save-snapshot.",
        )


def _is_name_of(text: str, dataset: Dataset) -> bool:
    if text.lower().startswith(("urn:", "http://", "https://")):
        return text in dataset.urns or urn_in_page_url(text) in dataset.urns
    wanted = dataset_name_parts(text)
    return any(name_ends_in(urn, wanted) for urn in dataset.urns)


def _parse(content: bytes) -> Any:
    """Read JSON in any UTF encoding. Formatters write 30.0 as 30, so we do too."""
    return json.loads(content, parse_float=lambda t: int(n) if (n := float(t)).is_integer() else n)


def _refuse_if_large(content: bytes, remedy: str) -> None:
    if len(content) > MAX_BYTES:
        raise BadInput(f"The snapshot is larger than the limit of {MAX_BYTES >> 20} MiB.", remedy)
