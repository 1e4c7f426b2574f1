"""Reads a field's type, also where DataHub's `nativeDataType` does not hold it.

For Avro that is a required field's own name, or an optional one's innermost type. For JSON Schema
it changes with nullability, and for Protobuf it omits `repeated`. The v2 field path has the rest.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tidegate.core.urns import column_name

Field = Mapping[str, Any]

_TYPE = re.compile(r"\[type=([^\]]*)\]")
# Warehouses' connectors write no message type first, or `struct`, and their native types are right.
_IN_A_MESSAGE = re.compile(
    r"\[version=2\.0\]\.(\[key=True\]\.)?\[type=(?!struct\])[^\]]*\]\.\[type="
)
_OWN_TYPES = re.compile(r"((?:\[type=[^\]]*\]\.)+)[^\[\]]+\Z")
_CONTAINERS = ("array", "map")
_BENEATH_LOGICAL_TYPES = ("bytes", "fixed", "int", "long", "string")
_LOGICAL_TYPE = re.compile(r"date|decimal|duration|uuid|(local-)?time(stamp)?-")


def type_of(fields: Sequence[Field]) -> str:
    """Return the type of one column, given its field and then those of a union's branches."""
    own = _own_type(fields[0])
    branches = sorted({_own_type(each) for each in fields[1:]} - {own})
    if not (branches and _IN_A_MESSAGE.match(fields[0]["fieldPath"])):
        return own
    return re.sub(r"\bunion\b(\(\w+\))?", lambda _: f"union<{','.join(branches)}>", own, count=1)


def is_native_type_of(native: str, name: str, full: str) -> bool:
    """Whether `native` may be all that `nativeDataType` says of a column whose type is `full`."""
    inner = re.sub(r"\A((array|map)<)+", "", full).rstrip(">")
    if native in (name.rpartition(".")[2], inner) or native.startswith("['"):
        return True
    if native in _BENEATH_LOGICAL_TYPES:
        return bool(_LOGICAL_TYPE.match(inner))
    return native.startswith("union") and inner.startswith("union<")


def _own_type(field: Field) -> str:
    path, native = field["fieldPath"], field.get("nativeDataType") or ""
    annotated = _OWN_TYPES.search(path)
    if not (annotated and _IN_A_MESSAGE.match(path)):
        return native
    *outer, leaf = _TYPE.findall(annotated[1])
    if native in (leaf, column_name(path).rpartition(".")[2]) or native.startswith("['"):
        native = _logical_type(field) or leaf
    for container in reversed(outer):
        if container in _CONTAINERS and not native.startswith(f"{container}("):
            native = f"{container}<{native}>"
    return native


def _logical_type(field: Field) -> str | None:
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        properties = json.loads(field["jsonProps"])
        if properties["logicalType"] == "decimal":
            return f"decimal({properties['precision']},{properties.get('scale', 0)})"
        return str(properties["logicalType"])
    return None
