"""DataHub's JSON Patch, in which a list item is addressed by its keys and never by position."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from devstack.standins.datahub import registry, urns
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.rejections import Rejected

_ABSENT = "NONE"
_SYSTEM_STAMP = {"time": 0, "actor": "urn:li:corpuser:__datahub_system"}
_EDGE_LISTS = ("input", "inputDataset", "outputDataset", "inputDatajob", "chart", "dataset")
_ITSELF = ""
_TEMPLATE_KEYS: dict[str, list[str]] = {
    "upstreams": ["dataset"],
    "tags": ["tag"],
    "terms": ["urn"],
    "owners": ["owner", "type"],
    "editableSchemaFieldInfo": ["fieldPath"],
    "properties": ["propertyUrn"],
    "elements": ["url"],
    "assets": ["destinationUrn"],
    "dashboards": ["destinationUrn"],
    **{f"{name}Edges": ["destinationUrn"] for name in _EDGE_LISTS},
    **{name: [_ITSELF] for name in ("siblings", "inputDatasetFields", "outputDatasetFields")},
}


class PatchOperation(BaseModel):
    """One step of a patch."""

    op: Literal["add", "remove", "replace"]
    path: str = Field(pattern="^/")
    value: Any = None

    @property
    def steps(self) -> list[str]:
        """The path's unescaped segments."""
        return [step.replace("~1", "/").replace("~0", "~") for step in self.path.split("/")[1:]]


class Patch(BaseModel):
    """The operations, and the keys that identify the items of each list."""

    operations: list[PatchOperation] = Field(alias="patch")
    keys: dict[str, list[str]] = Field(alias="arrayPrimaryKeys", default={})


def parse_patch(payload: object) -> Patch:
    """Read a patch, given as a bare list of operations or with its keys."""
    try:
        return Patch.model_validate({"patch": payload} if isinstance(payload, list) else payload)
    except ValidationError as error:
        raise Rejected(f"Invalid JSON Patch: {error.errors()[0]['msg']}") from None


def patched(aspect: str, current: Json | None, patch: Patch) -> Json:
    """A copy of an aspect's value with the patch applied."""
    value: Json = _blank(registry.aspect_schema(aspect)) if current is None else deepcopy(current)
    keys = _TEMPLATE_KEYS | patch.keys
    column_operations = []
    try:
        for operation in patch.operations:
            if operation.path.startswith("/fineGrainedLineages/"):
                column_operations.append(operation)
            else:
                _apply(value, operation.steps, operation, keys)
        if column_operations:
            entries = value.get("fineGrainedLineages", [])
            value["fineGrainedLineages"] = _patch_columns(entries, column_operations)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise Rejected(f"The patch does not fit the aspect {aspect}") from None
    return value


def _blank(schema: Json) -> Any:
    """What a patch starts from where the aspect does not exist yet."""
    if schema.get("name") == "AuditStamp":
        return dict(_SYSTEM_STAMP)
    if schema["type"] == "record":
        required = filter(registry.is_required, schema["fields"])
        return {field["name"]: _blank(field["type"]) for field in required}
    return {"array": [], "map": {}, "boolean": False, "string": ""}.get(schema["type"])


def _apply(
    holder: Json, steps: list[str], operation: PatchOperation, keys: Mapping[str, list[str]]
) -> None:
    name, *rest = steps
    removing = operation.op == "remove"
    if removing and name not in holder:
        return
    if not rest:
        if removing:
            del holder[name]
        else:
            holder[name] = deepcopy(operation.value)
    elif name in keys:
        _apply_to_list(holder.setdefault(name, []), keys[name], rest, operation, keys)
    else:
        blank = {"auditStamp": dict(_SYSTEM_STAMP)} if name == "glossaryTerms" else {}
        _apply(holder.setdefault(name, blank), rest, operation, keys)


def _apply_to_list(
    items: list[Any],
    item_keys: list[str],
    steps: list[str],
    operation: PatchOperation,
    keys: Mapping[str, list[str]],
) -> None:
    wanted, rest = dict(zip(item_keys, steps, strict=False)), steps[len(item_keys) :]
    matches = [
        position
        for position, item in enumerate(items)
        if all(step in ("*", _key(item, key)) for key, step in wanted.items())
    ]
    if rest:
        if not matches and operation.op != "remove":
            matches.append(len(items))
            items.append(wanted)
        for position in matches:
            _apply(items[position], rest, operation, keys)
        return
    for position in reversed(matches):
        del items[position]
    if operation.op != "remove":
        items.insert(matches[0] if matches else len(items), deepcopy(operation.value))


def _key(item: Any, key: str) -> str:
    if key == _ITSELF:
        return str(item)
    found = registry.values_at(item, tuple(key.split(urns.UNIT_SEPARATOR)))
    return str(found[0]) if found else ""


def _patch_columns(entries: list[Json], operations: list[PatchOperation]) -> list[Json]:
    """Patch column lineage, whose entries are addressed as /OPERATION/DOWNSTREAM/QUERY/UPSTREAM."""
    scores: dict[tuple[str, str, str], dict[str, float]] = {}
    for entry in entries:
        for downstream in entry.get("downstreams", ()):
            group = (
                entry.get("transformOperation", _ABSENT),
                downstream,
                entry.get("query", _ABSENT),
            )
            scores.setdefault(group, {}).update(
                dict.fromkeys(entry.get("upstreams", ()), entry.get("confidenceScore", 1.0))
            )
    for operation in operations:
        _, transform, downstream, query, upstream = operation.steps
        upstreams = scores.setdefault((transform, downstream, query), {})
        if operation.op == "remove":
            upstreams.pop(upstream, None)
        else:
            upstreams[upstream] = operation.value.get("confidenceScore", 1.0)
    return [
        {
            "upstreamType": "FIELD_SET",
            "upstreams": list(upstreams),
            "downstreamType": "FIELD",
            "downstreams": [downstream],
            "transformOperation": transform,
            "confidenceScore": next(iter(upstreams.values())),
            **({} if query == _ABSENT else {"query": query}),
        }
        for (transform, downstream, query), upstreams in scores.items()
        if upstreams
    ]
