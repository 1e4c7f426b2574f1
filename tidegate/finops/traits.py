"""What an asset's aspects say about whether it may be retired."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from tidegate.impact.labels import LABEL_ASPECTS, labels_in
from tidegate.model.catalog import Aspect

TRAIT_ASPECTS = (*LABEL_ASPECTS, "editableSchemaMetadata", "deprecation", "subTypes")
"""A dataset's, beside those that a walk of lineage reads anyway."""

_EPOCH = datetime.fromtimestamp(0, UTC)
_LATEST_MILLIS = 10**14


@dataclass(frozen=True, slots=True)
class Traits:
    labels: tuple[str, ...] = ()
    """Tags and terms, of the table and of its columns."""
    created: datetime | None = None
    deprecated_by: str | None = None
    is_view: bool = False

    @classmethod
    def from_aspects(cls, aspects: Mapping[str, Aspect]) -> Self:
        values: dict[str, Any] = {name: aspect.value for name, aspect in aspects.items()}
        about = values.get("datasetProperties") or values.get("dataProcessInstanceProperties") or {}
        millis = min((about.get("created") or {}).get("time") or 0, _LATEST_MILLIS)
        columns = values.get("editableSchemaMetadata", {}).get("editableSchemaFieldInfo", ())
        deprecation = values.get("deprecation", {})
        kinds = values.get("subTypes", {}).get("typeNames", ())
        return cls(
            labels=tuple(sorted({urn for each in (values, *columns) for urn in labels_in(each)})),
            # Sources write 0 for a time that they do not know.
            created=_EPOCH + timedelta(milliseconds=millis) if millis > 0 else None,
            deprecated_by=(deprecation.get("actor") or "somebody")
            if deprecation.get("deprecated")
            else None,
            is_view="view" in map(str.lower, kinds),
        )


def is_hold(spellings: Iterable[str], hold_tags: Iterable[str]) -> bool:
    """`legal-hold` also matches `Legal Hold`, `dbt:legal_hold` and `gov.legal_hold:true`."""
    parts = {_plain(part) for text in spellings for part in (text, *re.split("[:.]", text))}
    return any(_plain(tag) in parts for tag in hold_tags)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()) or name
