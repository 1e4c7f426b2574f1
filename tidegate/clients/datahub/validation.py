"""Checks a value against DataHub's own schema before it is sent."""

from typing import Any

from tidegate.core.errors import Refused


def validate(aspect: str, value: dict[str, Any]) -> None:
    """Blocks for about a second the first time, while the SDK's classes load."""
    from datahub.emitter.serialization_helper import post_json_transform
    from datahub.metadata.schema_classes import ASPECT_NAME_MAP

    if aspect not in ASPECT_NAME_MAP:
        raise Refused(f"DataHub has no aspect called {aspect!r}.", "Nothing was written.")
    invalid = Refused(f"The value is not a valid {aspect} aspect.", "Nothing was written.")
    try:
        valid = ASPECT_NAME_MAP[aspect].from_obj(post_json_transform(value)).validate()
    except Exception as error:  # The SDK's Avro layer has no common base for its errors.
        raise invalid from error
    if not valid:
        raise invalid
