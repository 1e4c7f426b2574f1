"""A column's tags and terms, which DataHub keeps in three places on each sibling."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any
from urllib.parse import quote

from tidegate.catalog.assets import columns_of
from tidegate.catalog.model import Aspect
from tidegate.catalog.snapshot import Label
from tidegate.core.urns import column_name, short_name

SCHEMA_ASPECTS = ("schemaMetadata", "editableSchemaMetadata")
LABEL_ASPECTS = ("globalTags", "glossaryTerms")

_Index = Mapping[str, list[dict[str, Any]]]


class SchemaFields:
    """One sibling's fields, whose paths may differ from a column's name in case and in form."""

    def __init__(self, urn: str, aspects: Mapping[str, Aspect]) -> None:
        schema, edited = (aspects[name].value if name in aspects else {} for name in SCHEMA_ASPECTS)
        self.urn = urn
        self._ingested = _by_column(schema.get("fields", ()))
        self._edited = _by_column(edited.get("editableSchemaFieldInfo", ()))
        self._spellings = Counter(column.name.casefold() for column in columns_of(schema))

    def path_of(self, column: str) -> str | None:
        """Return the column's stored field path, if this sibling has the column."""
        return next((field["fieldPath"] for field in self._entries(self._ingested, column)), None)

    def description(self, column: str, *, edited: bool) -> str:
        """Return what people wrote of the column in DataHub, or else what ingestion brought."""
        entries = self._entries(self._edited if edited else self._ingested, column)
        return next(filter(None, (each.get("description") for each in entries)), "")

    def inside(self, column: str) -> list[str]:
        """Return what follows the column's name in each field nested in it, such as `.zip`."""
        near = self._ingested.get(column.casefold(), ())
        names = (self._inner_name(field["fieldPath"], column) for field in near)
        return list(dict.fromkeys(filter(None, names)))

    def entities(self, column: str) -> list[str]:
        """Return the schemaField URNs that may stand for the column, in each source's spelling."""
        stored = [field["fieldPath"] for field in self._entries(self._ingested, column)]
        names = [*map(column_name, stored), column, column.lower()]
        paths = (path for path in (*stored, *names) if self._inner_name(path, column) == "")
        return [field_urn(self.urn, path) for path in dict.fromkeys(paths)]

    def labels(self, column: str, entities: Mapping[str, Mapping[str, Aspect]]) -> Iterator[Label]:
        """Yield the column's tags and terms, each named by its URN's id.

        `entities` holds the aspects of schemaFields.
        """
        own = [
            {name: aspect.value for name, aspect in entities.get(urn, {}).items()}
            for urn in self.entities(column)
        ]
        for edited, holders in (
            (False, self._entries(self._ingested, column)),
            (True, [*self._entries(self._edited, column), *own]),
        ):
            for urn in (urn for holder in holders for urn in labels_in(holder)):
                yield Label(
                    urn=urn, name=short_name(urn), column=column, holder=self.urn, edited=edited
                )

    def _entries(self, fields: _Index, column: str) -> list[dict[str, Any]]:
        near = fields.get(column.casefold(), ())
        return [field for field in near if self._inner_name(field["fieldPath"], column) == ""]

    def _inner_name(self, path: str, column: str) -> str | None:
        """Return the path's rest after the column: empty for itself, None for another column."""
        name = column_name(path)
        start, rest = name[: len(column)], name[len(column) :]
        if self._spellings[column.casefold()] < 2:
            start, column = start.casefold(), column.casefold()
        return rest if start == column and rest[:1] in ("", ".") else None


def _by_column(fields: Iterable[dict[str, Any]]) -> _Index:
    """Each field under its own name, and under that of everything that it is nested in."""
    index = defaultdict(list)
    for field in fields:
        for name in accumulate(column_name(field["fieldPath"]).split("."), "{}.{}".format):
            index[name.casefold()].append(field)
    return index


def labels_in(holder: Mapping[str, Any]) -> list[str]:
    """Return the URNs of the tags and terms on a field or an entity."""
    tags = (holder.get("globalTags") or {}).get("tags", ())
    terms = (holder.get("glossaryTerms") or {}).get("terms", ())
    return [*(tag["tag"] for tag in tags), *(term["urn"] for term in terms)]


def field_urn(dataset: str, path: str) -> str:
    """Return the URN of a dataset's field."""
    escaped = re.sub("[,()\u241f]", lambda found: quote(found[0]), path)
    return f"urn:li:schemaField:({dataset},{escaped})"
