"""What the route modules share: replies, cursors, and URNs in paths."""

import base64
import json
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

from fastapi import Depends, Request, Response
from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic.alias_generators import to_camel

from devstack.standins.datahub.catalog import Catalog
from devstack.standins.datahub.rejections import Rejected

T = TypeVar("T")

_MAX_PAGE = 10_000
_PAGE_IF_TOO_LARGE = 5_000


class Payload(BaseModel):
    """A part of a request, with its fields named in camel case."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class SystemMetadata(Payload):
    """The fields that a writer may set."""

    last_observed: int | None = None
    run_id: str | None = None
    pipeline_name: str | None = None
    registry_name: str | None = None
    registry_version: str | None = None
    properties: dict[str, str] | None = None


def sent_metadata(metadata: SystemMetadata | None) -> dict[str, Any]:
    """The system metadata that a request set, as JSON."""
    return metadata.model_dump(by_alias=True, exclude_none=True) if metadata else {}


async def _catalog(request: Request) -> Catalog:
    catalog: Catalog = request.app.state.catalog
    return catalog


AppCatalog = Annotated[Catalog, Depends(_catalog)]


def json_bytes(content: object) -> bytes:
    """Compact JSON in UTF-8."""
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def reply(content: object, status: int = 200) -> Response:
    """A JSON response."""
    return Response(json_bytes(content), status, media_type="application/json")


def generic_aspect(value: object) -> dict[str, str]:
    """Put JSON in a `bytes` field, which Pegasus and Avro spell as one character per byte."""
    return {"value": json_bytes(value).decode("latin-1"), "contentType": "application/json"}


def path_segments(request: Request) -> list[str]:
    """The path's segments, split before decoding because a URN may hold an encoded slash."""
    return [unquote(part) for part in request.scope["raw_path"].decode("latin-1").split("/")[1:]]


def comma_separated(parameters: list[str] | None) -> list[str]:
    """The values of a query parameter that may be repeated, or hold a list."""
    return [name for parameter in parameters or () for name in parameter.split(",")]


def page_size(count: int) -> int:
    """The page size that the server uses when asked for `count`."""
    return count if count <= _MAX_PAGE else _PAGE_IF_TOO_LARGE


def cursor(position: object) -> str:
    """Encode a position in a list as an opaque string."""
    return base64.urlsafe_b64encode(json_bytes(position)).decode()


def position_of(text: str, shape: type[T]) -> T:
    """Decode a cursor."""
    try:
        return TypeAdapter(shape).validate_json(base64.urlsafe_b64decode(text))
    except ValueError:
        raise Rejected(f"Invalid cursor: {text}") from None
