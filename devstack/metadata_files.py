"""Loads DataHub metadata files: the JSON that the `file` sink writes and data packs ship."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from datahub.configuration.common import OperationalError
from datahub.emitter.serialization_helper import pre_json_transform
from datahub.metadata import schema_classes as sdk
from pydantic import Field, ValidationError

from devstack.files import read_text
from devstack.standins.datahub import registry, urns
from devstack.standins.datahub.patches import Patch
from devstack.standins.datahub.proposals import (
    Proposal,
    check_assignments,
    check_definition,
    propose,
)
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.rejections import Rejected
from devstack.standins.datahub.wire import Payload, SystemMetadata, sent_metadata
from tidegate.core.errors import BadInput, OutcomeUnknown, Refused, SetupError, Unavailable

MAX_FILE_MIB = 256
_EXPECTED = "Give a JSON list of metadata changes, as DataHub's file sink writes it."
_UNTOUCHED = "Nothing was loaded."


@dataclass(frozen=True)
class LoadSummary:
    """How much `load_files` loaded."""

    files: int
    entities: int
    aspects: int
    skipped: dict[str, int]
    """What an open-source server does not know, counted by `entityType.aspectName`."""


class _Content(Payload):
    """An aspect's value, as inline JSON or as a string of JSON."""

    inline: Any = Field(alias="json", default=None)
    value: str = ""


class _Record(Payload):
    """One change proposal, as a file holds it."""

    entity_type: str
    entity_urn: str
    change_type: str = "UPSERT"
    aspect_name: str
    aspect: _Content
    headers: dict[str, str] | None = None
    system_metadata: SystemMetadata | None = None


def load_files(paths: Sequence[Path], url: str, token: str | None) -> LoadSummary:
    """Check every file in full, and only then send them in order. A folder means its `*.json`."""
    files = [file for path in paths for file in _files_in(path)]
    skipped: Counter[str] = Counter()
    by_file = [(path, _read_proposals(path, skipped)) for path in files]
    proposals = [proposal for _, each in by_file for proposal in each]
    definitions = _server_definitions(url, token, _assigned_properties(proposals))
    _check_properties(by_file, definitions)
    # A value is refused unless its definition was committed before it.
    _emit([each for each in proposals if each.aspect == "propertyDefinition"], url, token)
    _emit([each for each in proposals if each.aspect != "propertyDefinition"], url, token)
    entities = {proposal.urn for proposal in proposals}
    return LoadSummary(len(files), len(entities), len(proposals), dict(skipped.most_common()))


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if files := sorted(path.glob("[!.]*.[jJ][sS][oO][nN]")):
        return files
    raise BadInput(f"{path} holds no .json file.", _EXPECTED)


def _read_json(path: Path) -> object:
    try:
        if path.stat().st_size > MAX_FILE_MIB << 20:
            raise BadInput(f"{path} is larger than {MAX_FILE_MIB} MiB.", "Split it.")
        text = read_text(path)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid JSON: {error}.", f"{_EXPECTED} {_UNTOUCHED}") from None


def _read_proposals(path: Path, skipped: Counter[str]) -> list[Proposal]:
    content = _read_json(path)
    proposals: list[Proposal] = []
    for number, item in enumerate(content if isinstance(content, list) else [content], start=1):
        try:
            proposals += _item_proposals(item, skipped)
        except (Rejected, ValueError, RecursionError) as error:
            raise BadInput(
                f"{path}, record {number}: {_reason(error)}.",
                f"Correct or remove that record. {_UNTOUCHED}",
            ) from None
    return proposals


def _reason(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    # Messages quote the file, which must not be able to steer the terminal.
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(error).rstrip("."))


def _item_proposals(item: object, skipped: Counter[str]) -> Iterator[Proposal]:
    match item:
        case {"proposedSnapshot": dict() as snapshot, **rest}:
            records = list(_snapshot_records(snapshot, rest.get("systemMetadata"), skipped))
        case {"aspectName": _} | {"entityUrn": _}:
            records = [_Record.model_validate(item)]
        case _:
            raise Rejected("this is neither a change proposal nor a snapshot of DataHub metadata")
    for record in records:
        # The URN decides, so that a misspelt entityType is refused and not skipped.
        entity_type = urns.type_of(record.entity_urn)
        if not _is_known(entity_type, record.aspect_name):
            skipped[f"{entity_type}.{record.aspect_name}"] += 1
            continue
        content = record.aspect
        if content.inline is None and not content.value:
            raise Rejected("the aspect has neither `json` nor `value`")
        yield propose(
            record.entity_type,
            record.entity_urn,
            record.aspect_name,
            _pegasus(json.loads(content.value) if content.inline is None else content.inline),
            change_type=record.change_type,
            headers=record.headers,
            system_metadata=sent_metadata(record.system_metadata),
        )


def _pegasus(value: object) -> object:
    try:
        return pre_json_transform(value)
    except (KeyError, TypeError):
        raise Rejected("a fieldDiscriminator names no field") from None


def _is_known(entity_type: str, aspect: str) -> bool:
    return registry.is_entity_type(entity_type) and bool(
        registry.find_aspect(registry.entity_type_named(entity_type), aspect)
    )


def _snapshot_records(snapshot: Json, metadata: object, skipped: Counter[str]) -> Iterator[_Record]:
    match list(snapshot.values()):
        case [{"urn": str() as urn, "aspects": list() as members}] if all(
            isinstance(member, dict) for member in members
        ):
            entity_type = urns.type_of(urn)
        case _:
            raise Rejected("the snapshot needs a `urn` and a list of `aspects`")
    for name, value in (pair for member in members for pair in member.items()):
        aspect = registry.aspects_by_record_name().get(registry.pegasus_name(name))
        if aspect is None:
            skipped[f"{entity_type}.{name.rpartition('.')[2]}"] += 1
            continue
        yield _Record.model_validate(
            {
                "entityType": entity_type,
                "entityUrn": urn,
                "aspectName": aspect,
                "aspect": {"json": _from_avro(aspect, value)},
                "systemMetadata": metadata,
            }
        )


def _from_avro(aspect: str, value: Any) -> object:
    """Snapshots are Avro JSON, in which older writers wrapped each optional value in its type."""
    try:
        return sdk.ASPECT_NAME_MAP[aspect].from_obj(value).to_obj()
    except Exception:  # the SDK's reader raises whatever it trips over
        return value  # the schema check that follows names the field at fault


def _assigned_properties(proposals: Iterable[Proposal]) -> set[str]:
    return {
        entry["propertyUrn"]
        for each in proposals
        if each.aspect == "structuredProperties" and isinstance(each.content, dict)
        for entry in each.content["properties"]
        if urns.type_of(entry["propertyUrn"]) == "structuredProperty"
    }


def _server_definitions(url: str, token: str | None, wanted: set[str]) -> dict[str, Json]:
    """Read property definitions, which also tests the server and token before any write."""
    try:
        reply = httpx.post(
            f"{url.rstrip('/')}/openapi/v3/entity/structuredProperty/batchGet",
            json=[{"urn": urn, "propertyDefinition": {}} for urn in wanted],
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=30,
        )
        if reply.status_code in (401, 403):
            raise SetupError(f"DataHub at {url} refused the token.", "Check the token.")
        found = reply.raise_for_status().json()
        return {entity["urn"]: entity["propertyDefinition"]["value"] for entity in found}
    except (httpx.HTTPError, ValueError):
        raise Unavailable(
            f"DataHub does not answer at {url}.", f"Start it with `tidegate dev up`. {_UNTOUCHED}"
        ) from None


def _check_properties(
    by_file: Sequence[tuple[Path, list[Proposal]]], definitions: dict[str, Json]
) -> None:
    located = [(path, proposal) for path, proposals in by_file for proposal in proposals]
    for path, each in sorted(located, key=lambda pair: pair[1].aspect != "propertyDefinition"):
        try:
            if isinstance(each.content, Patch):
                continue
            if each.aspect == "propertyDefinition":
                check_definition(each.urn, each.content, definitions)
                definitions[each.urn] = each.content
            elif each.aspect == "structuredProperties":
                check_assignments(each.content, definitions.get)
        except Rejected as error:
            raise BadInput(
                f"{path}, {each.aspect} of {each.urn!r}: {_reason(error)}.",
                f"Correct it, or add the file that defines the property. {_UNTOUCHED}",
            ) from None


def _as_sdk(proposal: Proposal) -> sdk.MetadataChangeProposalClass:
    content, content_type = proposal.content, "application/json"
    payload: object = content
    if isinstance(content, Patch):
        generic = content.model_dump(by_alias=True, exclude_unset=True)
        payload = generic if content.keys else generic["patch"]
        content_type = "application/json-patch+json"
    return sdk.MetadataChangeProposalClass(
        entityType=urns.type_of(proposal.urn),
        entityUrn=proposal.urn,
        changeType=proposal.change_type,
        aspectName=proposal.aspect,
        aspect=sdk.GenericAspectClass(json.dumps(payload).encode(), content_type),
        systemMetadata=sdk.SystemMetadataClass(**proposal.system_metadata),
        headers=proposal.headers or None,
    )


def _emit(proposals: Sequence[Proposal], url: str, token: str | None) -> None:
    if not proposals:
        return
    # Importing the emitter starts DataHub's usage reporting, unless this is set first.
    os.environ.setdefault("DATAHUB_TELEMETRY_ENABLED", "false")
    from datahub.emitter.rest_emitter import DataHubRestEmitter, EmitMode

    again = "Earlier records may have been loaded; loading the files again is safe."
    with DataHubRestEmitter(url, token, retry_max_times=2) as emitter:
        try:
            emitter.emit_mcps([_as_sdk(each) for each in proposals], EmitMode.SYNC_PRIMARY)
        except OperationalError as error:
            if error.info.get("status") in (400, 422):
                reason = _reason(Rejected(error.info.get("message")))
                raise Refused(f"DataHub refused a record: {reason}.", again) from None
            raise OutcomeUnknown(f"DataHub at {url} failed during the load.", again) from None
