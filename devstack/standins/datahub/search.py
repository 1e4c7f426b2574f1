"""The search index, over the fields that the schemas mark as searchable.

A query is words, quoted phrases, `field:value` and wildcards, joined by AND (the default) and OR.
There is no stemming, ranking or grouping.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cached_property

from devstack.standins.datahub import registry, urns
from devstack.standins.datahub.filters import Filter, as_text
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.rejections import Rejected
from devstack.standins.datahub.store import Row

_DEFAULT_FIELD = ""
_QUERIED_BY_DEFAULT = ("TEXT", "TEXT_PARTIAL", "WORD_GRAM", "URN", "URN_PARTIAL")
_TERM = re.compile(r'(?:([\w.]+):)?(?:"((?:\\.|[^"\\])*)"|((?:\\.|[^\s"\\])+))|(["\\])')
_WORD = re.compile(r"[^\W_]+")


class SearchDocument:
    """The searchable fields of one entity."""

    def __init__(self, urn: str, aspects: dict[str, Json]) -> None:
        self.urn = urn
        self.aspects = aspects

    @cached_property
    def _fields(self) -> dict[str, list[str]]:
        fields = defaultdict(list, {"urn": [self.urn], _DEFAULT_FIELD: [self.urn]})
        for aspect, value in self.aspects.items():
            for path, annotation in registry.annotations(aspect, "Searchable").items():
                found = [as_text(each) for each in registry.values_at(value, path)]
                for name in _field_names(path, annotation):
                    fields[name] += found
                if flag := annotation.get("hasValuesFieldName"):
                    fields[flag].append(as_text(bool(found)))
        for assignment in self.aspects.get("structuredProperties", {}).get("properties", ()):
            name = f"structuredProperties.{urns.split(assignment['propertyUrn'])[1][0]}"
            fields[name] += [as_text(*value.values()) for value in assignment["values"]]
        return fields

    def values(self, field: str) -> list[str]:
        return self._fields.get(field, [])

    def matches(self, field: str, term: str) -> bool:
        """Whether a field has all of the term's words, or fits its wildcards."""
        texts = [text.lower() for text in self.values(field)]
        words = {word for text in texts for word in _WORD.findall(text)}
        if "*" in term or "?" in term:
            return any(fnmatchcase(each, term) for each in (*texts, *words))
        wanted = _WORD.findall(term)
        return bool(wanted) and words.issuperset(wanted)


def _field_names(path: registry.FieldPath, annotation: Json) -> list[str]:
    own = next(step for step in reversed(path) if step != "*")
    names = [annotation.get("fieldName", own), *annotation.get("fieldNameAliases", ())]
    if annotation.get("queryByDefault", annotation.get("fieldType") in _QUERIED_BY_DEFAULT):
        names.append(_DEFAULT_FIELD)
    return names


class SearchIndex:
    """One document for each entity."""

    def __init__(self) -> None:
        self._documents: dict[str, SearchDocument] = {}

    def update(self, row: Row) -> None:
        old = self._documents.pop(row.urn, None)
        aspects = (old.aspects if old else {}) | {row.aspect: row.value}
        if row.deleted:
            del aspects[row.aspect]
        if aspects:
            self._documents[row.urn] = SearchDocument(row.urn, aspects)

    def find(
        self, entity_types: Collection[str], query: str, where: Filter, include_removed: bool
    ) -> list[str]:
        """The sorted URNs that match the query and pass the filter."""
        alternatives = _parse(query)
        return sorted(
            urn
            for urn, document in self._documents.items()
            if (not entity_types or urns.type_of(urn) in entity_types)
            and (include_removed or not document.aspects.get("status", {}).get("removed"))
            and where.accepts(document.values)
            and any(all(document.matches(*term) for term in terms) for terms in alternatives)
        )


def _parse(query: str) -> list[list[tuple[str, str]]]:
    alternatives: list[list[tuple[str, str]]] = [[]]
    for field, phrase, word, stray in _TERM.findall(query):
        if stray:
            raise Rejected(f"Failed to parse query [{query}]")
        if word == "OR":
            alternatives.append([])
        elif field or word not in ("AND", "*"):
            term = re.sub(r"\\(.)", r"\1", phrase or word).lower()
            alternatives[-1].append((field.removesuffix(".keyword"), term))
    return alternatives
