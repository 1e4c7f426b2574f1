"""DataHub's graph, search and timeseries indexes, and the filter language that they share."""

import json
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import product
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, AliasChoices, BaseModel, Field

from devstack.standins.datahub import registry, urns
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.rejections import Rejected
from devstack.standins.datahub.store import Row

FieldValues = Callable[[str], Sequence[str]]
"""Gives a document's values for a field name."""
_DEFAULT_FIELD = ""
_QUERIED_BY_DEFAULT = ("TEXT", "TEXT_PARTIAL", "WORD_GRAM", "URN", "URN_PARTIAL")
_TERM = re.compile(r'(?:([\w.]+):)?(?:"((?:\\.|[^"\\])*)"|((?:\\.|[^\s"\\])+))|(["\\])')
_WORD = re.compile(r"[^\W_]+")
_IDENTITY = ("timestampMillis", "eventGranularity", "messageId", "partitionSpec")
_WHOLE_TABLE = {"partitionSpec": {"type": "FULL_TABLE", "partition": "FULL_TABLE_SNAPSHOT"}}


def _numeric(compare: Callable[[float, float], bool]) -> Callable[[str, str], bool]:
    def test(found: str, wanted: str) -> bool:
        try:
            return compare(float(found), float(wanted))
        except ValueError:
            return False

    return test


_TESTS: dict[str, Callable[[str, str], bool]] = {
    "IEQUAL": lambda found, wanted: found.lower() == wanted.lower(),
    "CONTAIN": lambda found, wanted: wanted.lower() in found.lower(),
    "START_WITH": lambda found, wanted: found.lower().startswith(wanted.lower()),
    "END_WITH": lambda found, wanted: found.lower().endswith(wanted.lower()),
    "GREATER_THAN": _numeric(operator.gt),
    "GREATER_THAN_OR_EQUAL_TO": _numeric(operator.ge),
    "LESS_THAN": _numeric(operator.lt),
    "LESS_THAN_OR_EQUAL_TO": _numeric(operator.le),
}
_TESTS |= {"STARTS_WITH": _TESTS["START_WITH"], "ENDS_WITH": _TESTS["END_WITH"]}
_SHARED_CONDITIONS = "EQUAL EXISTS IN CONTAIN GREATER_THAN LESS_THAN"
_V3_CONDITIONS = f"{_SHARED_CONDITIONS} STARTS_WITH ENDS_WITH"
_RESTLI_CONDITIONS = (
    f"{_SHARED_CONDITIONS} START_WITH END_WITH IEQUAL IS_NULL"
    " GREATER_THAN_OR_EQUAL_TO LESS_THAN_OR_EQUAL_TO"
)


class Criterion(BaseModel):
    """One condition on a field."""

    field: str
    values: list[str] = []
    negated: bool = False
    condition: str = "EQUAL"

    @cached_property
    def wanted(self) -> frozenset[str]:
        return frozenset(self.values)

    def accepts(self, values_of: FieldValues) -> bool:
        found = values_of(self.field.removesuffix(".keyword"))
        if self.condition in ("EQUAL", "IN"):
            holds = not self.wanted.isdisjoint(found)
        elif self.condition in ("EXISTS", "IS_NULL"):
            holds = bool(found) == (self.condition == "EXISTS")
        else:
            test = _TESTS[self.condition]
            holds = any(test(each, wanted) for each in found for wanted in self.values)
        return holds != self.negated


class Clause(BaseModel):
    """Criteria that must all hold."""

    criteria: list[Criterion] = Field(validation_alias=AliasChoices("criteria", "and"))


class Filter(BaseModel):
    """Clauses of which any one must hold. Rest.li calls the list `or`; OpenAPI calls it `and`."""

    clauses: list[Clause] = Field(default=[], validation_alias=AliasChoices("and", "or"))

    def accepts(self, values_of: FieldValues) -> bool:
        return not self.clauses or any(
            all(criterion.accepts(values_of) for criterion in clause.criteria)
            for clause in self.clauses
        )

    def pinned_urns(self) -> frozenset[str] | None:
        """The only URNs that can pass, if the filter spells them out."""
        for criterion in self.clauses[0].criteria if len(self.clauses) == 1 else ():
            if (criterion.field, criterion.condition, criterion.negated) == ("urn", "EQUAL", False):
                return criterion.wanted
        return None


def _only(conditions: str) -> AfterValidator:
    def check(where: Filter) -> Filter:
        used = {each.condition for clause in where.clauses for each in clause.criteria}
        if unknown := used.difference(conditions.split()):
            raise ValueError(f"{min(unknown)} is not one of the conditions {conditions}")
        return where

    return AfterValidator(check)


V3Filter = Annotated[Filter, _only(_V3_CONDITIONS)]
RestliFilter = Annotated[Filter, _only(_RESTLI_CONDITIONS)]


def as_text(value: object) -> str:
    """A value as the indexes hold it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


class GraphEdge(NamedTuple):
    """A relationship from one URN to another."""

    source: str
    destination: str
    type: str


class GraphIndex:
    """The edges that aspects declare, by source and by destination."""

    def __init__(self) -> None:
        self._declared: dict[tuple[str, str], set[GraphEdge]] = {}
        # Counted, because two aspects can declare the same edge.
        self._outgoing: defaultdict[str, Counter[GraphEdge]] = defaultdict(Counter)
        self._incoming: defaultdict[str, Counter[GraphEdge]] = defaultdict(Counter)

    def update(self, row: Row) -> None:
        """Replace the edges that the row's aspect declared before."""
        old = self._declared.pop((row.urn, row.aspect), set())
        new = set() if row.deleted else set(_declared_edges(row))
        if new:
            self._declared[row.urn, row.aspect] = new
        for edge in old ^ new:
            for edges in (self._outgoing[edge.source], self._incoming[edge.destination]):
                edges[edge] += 1 if edge in new else -1
                if not edges[edge]:
                    del edges[edge]

    def between(self, sources: Filter, destinations: Filter) -> list[GraphEdge]:
        ends: Iterable[str]
        if (pinned := destinations.pinned_urns()) is not None:
            side, ends, near, far, far_end = self._incoming, pinned, destinations, sources, 0
        else:
            pinned = sources.pinned_urns()
            ends = self._outgoing if pinned is None else pinned
            side, near, far, far_end = self._outgoing, sources, destinations, 1
        return [
            edge
            for urn in ends
            if near.accepts(_node(urn))
            for edge in side.get(urn, ())
            if far.accepts(_node(edge[far_end]))
        ]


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


class SearchIndex:
    """One document for each entity, with the fields that the schemas mark as searchable.

    A query is words, quoted phrases, `field:value` and wildcards, joined by AND (the default) and
    OR. There is no stemming, ranking or grouping.
    """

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
        alternatives = _parse_query(query)
        return sorted(
            urn
            for urn, document in self._documents.items()
            if (not entity_types or urns.type_of(urn) in entity_types)
            and (include_removed or not document.aspects.get("status", {}).get("removed"))
            and where.accepts(document.values)
            and any(all(document.matches(*term) for term in terms) for terms in alternatives)
        )


class TimeseriesIndex:
    """The points of timeseries aspects. One with the same identity overwrites its earlier self."""

    def __init__(self) -> None:
        self._points: dict[tuple[str, str], dict[str, Row]] = {}

    def update(self, row: Row) -> None:
        value = _WHOLE_TABLE | row.value
        identity = json.dumps([value.get(name) for name in _IDENTITY], sort_keys=True)
        self._points.setdefault((row.urn, row.aspect), {})[identity] = row

    def newest_first(self, urn: str, aspect: str) -> list[Row]:
        points = self._points.get((urn, aspect), {}).values()
        return sorted(points, key=lambda row: -row.value["timestampMillis"])


def _node(urn: str) -> FieldValues:
    return lambda field: {"urn": [urn], "entityType": [urns.type_of(urn)]}.get(field, [])


def _declared_edges(row: Row) -> Iterator[GraphEdge]:
    for path, relationship in registry.annotations(row.aspect, "Relationship").items():
        for destination in registry.values_at(row.value, path):
            if isinstance(destination, str):
                yield GraphEdge(row.urn, destination, relationship["name"])
    for entry in row.value.get("fineGrainedLineages", ()):
        if "upstreams" not in entry or "downstreams" not in entry:
            break  # so does DataHub's indexer: later entries get no edges
        for downstream, upstream in product(entry["downstreams"], entry["upstreams"]):
            yield GraphEdge(downstream, upstream, "DownstreamOf")
    for field in row.value["fields"] if row.aspect == "inputFields" else ():
        if column := field.get("schemaField", {}).get("fieldPath"):
            own = f"urn:li:schemaField:({row.urn},{urns.escape(column)})"
            yield GraphEdge(own, field["schemaFieldUrn"], "DownstreamOf")


def _field_names(path: registry.FieldPath, annotation: Json) -> list[str]:
    own = next(step for step in reversed(path) if step != "*")
    names = [annotation.get("fieldName", own), *annotation.get("fieldNameAliases", ())]
    if annotation.get("queryByDefault", annotation.get("fieldType") in _QUERIED_BY_DEFAULT):
        names.append(_DEFAULT_FIELD)
    return names


def _parse_query(query: str) -> list[list[tuple[str, str]]]:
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
