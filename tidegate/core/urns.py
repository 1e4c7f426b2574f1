"""DataHub's URNs, read without its SDK, which is too slow and too large for a workflow."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from tidegate.core.errors import BadInput

_PREFIX = "urn:li:"
_DATASET = re.compile(r"urn:li:dataset:\(urn:li:dataPlatform:([^,()]+),([^,]+),([A-Za-z_]+)\)")
_FIELD = re.compile(r"urn:li:schemaField:\((urn:li:.+),([^,]+)\)")
_V2_ANNOTATION = re.compile(r"\[\w+=[^\]]*\]\.?")
_ESCAPES = {"%2C": ",", "%28": "(", "%29": ")", "%E2%90%9F": "\u241f"}
_PAGES = {
    "corpuser": "user",
    "corpGroup": "group",
    "dataFlow": "pipelines",
    "dataJob": "tasks",
    "mlFeature": "features",
    "mlFeatureTable": "featureTables",
    "mlModel": "mlModels",
    "mlPrimaryKey": "mlPrimaryKeys",
}


class DatasetUrn(NamedTuple):
    """The parts of a dataset's URN."""

    platform: str
    name: str
    env: str


class FieldUrn(NamedTuple):
    """The parts of a schema field's URN."""

    parent: str
    column: str


def parse_dataset(urn: str) -> DatasetUrn | None:
    """Split a dataset's URN, or return None for any other text."""
    found = _DATASET.fullmatch(urn)
    return DatasetUrn(found[1], _unescape(found[2]), found[3]) if found else None


def parse_field(urn: str) -> FieldUrn | None:
    """Split a schema field's URN, or return None for any other text."""
    found = _FIELD.fullmatch(urn)
    return FieldUrn(found[1], column_name(_unescape(found[2]))) if found else None


def column_name(field_path: str) -> str:
    """Strip a field path's annotations: `[version=2.0].[type=struct].a.[type=int].b` is `a.b`."""
    if not field_path.startswith("[version="):
        return field_path
    return _V2_ANNOTATION.sub("", field_path).rstrip(".")


def entity_type(urn: str) -> str:
    """Return the URN's type, such as `dataset` or `corpuser`; empty for text that is no URN."""
    return urn.removeprefix(_PREFIX).partition(":")[0] if urn.startswith(_PREFIX) else ""


def short_name(urn: str) -> str:
    """Return the part of a URN that a person would call the thing by."""
    kind, parts = entity_type(urn), _key_parts(urn)
    if len(parts) == 1:
        return _unescape(parts[0])
    if kind in ("dataJob", "schemaField", "mlFeature", "mlPrimaryKey"):
        return f"{short_name(parts[0])}.{column_name(_unescape(parts[1]))}"
    return _unescape(parts[1])


def platform_of(urn: str) -> str:
    """Return the platform or tool that the URN names; empty if it names none."""
    kind, first = entity_type(urn), _key_parts(urn)[0]
    if kind in ("chart", "dashboard", "dataFlow") or entity_type(first) == "dataPlatform":
        return short_name(first)
    return platform_of(first) if kind == "dataJob" else ""


def user_urn(name_or_urn: str) -> str:
    """Turn a user's name into a URN. A URN, also a group's, stays as it is."""
    text = name_or_urn.strip()
    return text if text.startswith(_PREFIX) else f"urn:li:corpuser:{text}"


def person_urn(name_or_urn: str, remedy: str) -> str:
    """Turn a typed name into a user's URN, refusing a group or an impossible name."""
    urn = user_urn(name_or_urn)
    name = urn.removeprefix("urn:li:corpuser:")
    if entity_type(urn) != "corpuser" or not 0 < len(name) <= 400 or not name.isprintable():
        raise BadInput(f"{name[:80]!r} is no user.", remedy)
    return urn


def tag_urn(name: str) -> str:
    """Return the URN of the tag with this name."""
    return f"urn:li:tag:{name}"


def page_url(frontend_url: str, urn: str) -> str:
    """Return the address of the entity's page in DataHub's web app."""
    kind = entity_type(urn)
    return f"{frontend_url.rstrip('/')}/{_PAGES.get(kind, kind)}/{quote(urn, safe='')}"


def urn_in_page_url(url: str) -> str | None:
    """Return the URN of the dataset that a DataHub page shows, whichever tab is open."""
    path = re.split("[?#]", url, maxsplit=1)[0]
    found = _DATASET.search(unquote(path))
    return found[0] if found else None


def _key_parts(urn: str) -> list[str]:
    if not urn.startswith(_PREFIX):
        return [urn]
    key = urn.removeprefix(_PREFIX).partition(":")[2]
    if not (key.startswith("(") and key.endswith(")")):
        return [key]
    parts: list[str] = []
    depth = 0
    for piece in key[1:-1].split(","):
        if depth > 0:
            parts[-1] += f",{piece}"
        else:
            parts.append(piece)
        depth += piece.count("(") - piece.count(")")
    return parts


def _unescape(part: str) -> str:
    for escape, character in _ESCAPES.items():
        part = part.replace(escape, character)
    return part
