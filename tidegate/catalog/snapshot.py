"""The catalog snapshot: all that DataHub says about a table that is to change.

It can be saved as a file, so that an assessment can be replayed without DataHub.
"""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from tidegate.catalog.assets import dataset_name_parts, name_ends_in
from tidegate.catalog.fingerprints.model import CatalogFingerprint, FactComparison
from tidegate.catalog.lineage import Impact
from tidegate.catalog.model import Column, Dataset, SchemaVersion
from tidegate.catalog.schemas import Schema
from tidegate.catalog.usage import Usage
from tidegate.core.changes import Change, Schemas, as_flags
from tidegate.core.errors import BadInput
from tidegate.core.urns import urn_in_page_url
from tidegate.core.value import Value, digest_of
from tidegate.core.wording import listed

FORMAT = "tidegate-snapshot"
FORMAT_VERSION = 1
MAX_BYTES = 64 * 1024 * 1024

_RECORD_AGAIN = "Record it again with --save-snapshot."


class Label(Value):
    """A tag or a glossary term on one column."""

    urn: str
    name: str
    column: str
    holder: str
    """The sibling that carries it."""
    edited: bool = False
    """Added in DataHub itself, not by ingestion."""


class AssertionState(Value):
    """A data quality assertion on the table, and its latest result."""

    urn: str
    description: str = ""
    failing: bool
    result: str | None = None
    """The latest, as DataHub names it: SUCCESS, FAILURE, ERROR or INIT. None if it never ran."""


class Domain(Value):
    """A DataHub domain, such as Finance."""

    urn: str
    name: str


class Citation(Value):
    """A summary of a decision, of bounded size."""

    run_id: str
    document: str
    title: str
    dataset: str
    verdict: str
    rationale: str
    decided_at: datetime
    stale: tuple[str, ...] = ()
    """Why it was marked stale, if it was."""


class EarlierDecision(Value):
    """A decision on this table or on one that shares a term, and what it is compared by."""

    citation: Citation
    kinds: tuple[str, ...]
    """Of its changes: `rename`, `drop` and so on."""
    columns: tuple[str, ...]
    terms: tuple[str, ...]
    facts: CatalogFingerprint


class CatalogSnapshot(Value):
    """A table's schema, lineage, labels, usage and earlier decisions at one moment."""

    taken_at: datetime
    dataset: Dataset
    schema_version: int
    columns: tuple[Column, ...]
    impact: Impact
    schemas: Schemas
    """The table's own, and those of the tables that its direct consumers also read."""
    labels: tuple[Label, ...] = ()
    """On the columns that are to change."""
    assertions: tuple[AssertionState, ...] = ()
    usage: Usage | None = None
    """Over the 30 days up to the newest statistics. None is unknown, never zero."""
    usage_refused: bool = False
    """The token may not view usage statistics, so there may be some."""
    domains: dict[str, tuple[Domain, ...]] = {}
    """By the URN of the table and of each consumer that has any. Siblings share theirs."""
    production_ml: tuple[str, ...] = ()
    """The consumers that are ML models, groups or deployments, and are in production."""
    subtypes: dict[str, tuple[str, ...]] = {}
    """By URN, as the sources name them: `Report`, `View` and so on."""
    parents: dict[str, tuple[str, ...]] = {}
    """Every lineage edge of the walk, by its downstream end, soft-deleted assets included.

    Being siblings is no edge: an asset that was reached only through its sibling has no entry.
    """
    earlier: tuple[EarlierDecision, ...] = ()
    """The decisions that may serve as precedent."""


class Precedent(Citation):
    """An earlier decision, with how much it resembles the new change."""

    likeness: int
    """From 0 to 100."""
    alike_in: tuple[str, ...]
    facts: tuple[FactComparison, ...]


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
