"""Turns proposals into transactions, and feeds the indexes and the sibling hook."""

import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from devstack.standins.datahub import registry, urns
from devstack.standins.datahub.indexes import GraphIndex, SearchIndex, TimeseriesIndex
from devstack.standins.datahub.patches import Patch, patched
from devstack.standins.datahub.proposals import (
    Proposal,
    check_assignments,
    check_definition,
    propose,
    validated,
)
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.rejections import Invalid, PreconditionFailed, Rejected
from devstack.standins.datahub.store import ACTOR, AspectStore, Row

_NO_RUN = "no-run-id-provided"

log = logging.getLogger(__name__)


class Catalog:
    """The stand-in's metadata: the store, and the indexes over it.

    It is used from the event loop only, and never awaits, so each write is atomic without a lock.
    """

    def __init__(self, state_file: Path | None = None) -> None:
        self.graph = GraphIndex()
        self.search = SearchIndex()
        self.timeseries = TimeseriesIndex()
        self.store = AspectStore(state_file, self._index)

    def read(self, urn: str, aspect: str, version: int = 0) -> Row | None:
        """Read an aspect's version, where 0 is the latest, or the newest point of a timeseries."""
        if registry.is_timeseries(aspect):
            return next(iter(self.timeseries.newest_first(urn, aspect)), None)
        return self.store.row(urn, aspect, version)

    def write(self, proposals: Sequence[Proposal]) -> list[Row]:
        """Write all proposals or none, except that timeseries points go first and on their own."""
        points = [each for each in proposals if registry.is_timeseries(each.aspect)]
        versioned = [each for each in proposals if not registry.is_timeseries(each.aspect)]
        return self._transact(points) + self._transact(versioned)

    def write_async(self, proposals: Sequence[Proposal]) -> None:
        """Write one by one, as from a queue. The caller never learns of a failure."""
        for proposal in proposals:
            try:
                self._transact([proposal])
            except Rejected as problem:
                log.warning("Dropped %s of %r: %s", proposal.aspect, proposal.urn, problem)

    def delete(self, urn: str, aspect: str | None = None) -> int:
        """Hard-delete one aspect, or the whole entity. Returns the number of aspects deleted."""
        whole = aspect in (None, registry.key_aspect(registry.entity_type_named(urns.type_of(urn))))
        rows = [
            versions[-1]._replace(deleted=True, time=_now())
            for name, versions in self.store.entities.get(urn, {}).items()
            if whole or name == aspect
        ]
        return len(self.store.commit(rows))

    def _transact(self, proposals: Sequence[Proposal]) -> list[Row]:
        staged: dict[tuple[str, str], Row] = {}
        rows, written = [], []
        for proposal in proposals:
            urn, aspect = proposal.urn, proposal.aspect
            current = staged.get((urn, aspect)) or self.store.row(urn, aspect)
            if not _may_write(proposal, current, urn in self.store.entities):
                continue
            key = registry.key_aspect(urns.type_of(urn))
            if aspect != key and urn not in self.store.entities and (urn, key) not in staged:
                staged[urn, key] = _next_row(proposal, key, urns.key_of(urn), None)
                rows.append(staged[urn, key])
            row = _next_row(proposal, aspect, self._value(proposal, current), current)
            staged[urn, aspect] = row
            rows.append(row)
            written.append(row)
        for row in self.store.commit(rows):
            for urn, value in _sibling_aspects(row, self.store):
                self._transact([propose("dataset", urn, "siblings", value)])
        return written

    def _value(self, proposal: Proposal, current: Row | None) -> Json:
        aspect, value = proposal.aspect, proposal.content
        if isinstance(value, Patch):
            value = validated(aspect, patched(aspect, current.value if current else None, value))
        if aspect == "structuredProperties":
            check_assignments(value, self._live_definition)
        elif aspect == "propertyDefinition":
            existing = {
                urn: aspects[aspect][-1].value
                for urn, aspects in self.store.entities.items()
                if aspect in aspects
            }
            check_definition(proposal.urn, value, existing)
        return value

    def _live_definition(self, urn: str) -> Json | None:
        row = self.store.row(urn, "propertyDefinition")
        return row.value if row and self.store.is_live(urn) else None

    def _index(self, row: Row) -> None:
        if registry.is_timeseries(row.aspect):
            self.timeseries.update(row)
        else:
            self.graph.update(row)
            self.search.update(row)


def _may_write(proposal: Proposal, current: Row | None, entity_exists: bool) -> bool:
    if registry.is_timeseries(proposal.aspect):
        return True
    taken = {"CREATE": current is not None, "CREATE_ENTITY": entity_exists}
    if taken.get(proposal.change_type):
        if proposal.headers.get("if-none-match") == "*":
            return False
        what = "aspect" if proposal.change_type == "CREATE" else "entity key"
        raise Invalid(
            f"Cannot perform {proposal.change_type} if not exists since the {what} already exists."
        )
    actual = str(current.version) if current else "-1"
    expected = proposal.headers.get("if-version-match", actual)
    # The server drops the header when it turns a patch into an upsert.
    if expected != actual and proposal.change_type != "PATCH":
        raise PreconditionFailed(
            f"Failed to validate MCP for {proposal.urn}, aspect {proposal.aspect}: "
            f"Expected version {expected}, actual version {actual}"
        )
    return True


def _next_row(proposal: Proposal, aspect: str, value: Json, current: Row | None) -> Row:
    now = _now()
    metadata = {"runId": _NO_RUN, **proposal.system_metadata}
    metadata["lastObserved"] = metadata.get("lastObserved") or now
    metadata["lastRunId"] = current.system_metadata["runId"] if current else _NO_RUN
    if registry.is_timeseries(aspect):
        return Row(proposal.urn, aspect, value, metadata, now)
    first = (
        current.system_metadata.get("aspectCreated") if current else {"time": now, "actor": ACTOR}
    )
    metadata |= {"aspectCreated": first} if first else {}
    if current and current.value == value:
        return current._replace(system_metadata=metadata | {"version": str(current.version)})
    version = current.version + 1 if current else 1
    return Row(proposal.urn, aspect, value, metadata | {"version": str(version)}, now)


def _now() -> int:
    return time.time_ns() // 1_000_000


def _sibling_aspects(changed: Row, store: AspectStore) -> Iterator[tuple[str, Json]]:
    """What the server's hook writes after a change, to pair a dbt node with its table."""
    if changed.aspect not in ("upstreamLineage", "subTypes"):
        return
    if urns.type_of(changed.urn) != "dataset" or not (pair := _sibling_pair(changed, store)):
        return
    node, table = pair
    known = store.value(table, "siblings").get("siblings", [])
    if node in known and table in store.value(node, "siblings").get("siblings", []):
        return
    yield node, {"siblings": [table], "primary": True}
    existing = [urn for urn in dict.fromkeys([*known, node]) if urn in store.entities]
    yield table, {"siblings": existing, "primary": False}


def _sibling_pair(changed: Row, store: AspectStore) -> tuple[str, str] | None:
    urn = changed.urn
    upstreams = [
        each["dataset"] for each in store.value(urn, "upstreamLineage").get("upstreams", ())
    ]
    if _is_dbt(urn):
        is_source = {"Source", "source"} & set(store.value(urn, "subTypes").get("typeNames", ()))
        if is_source and len(upstreams) == 1 and not _is_dbt(upstreams[0]):
            return urn, upstreams[0]
    elif changed.aspect == "upstreamLineage":
        nodes = [upstream for upstream in upstreams if _is_dbt(upstream)]
        if len(nodes) == 1:
            return nodes[0], urn
    return None


def _is_dbt(dataset: str) -> bool:
    return bool(urns.key_of(dataset)["platform"] == "urn:li:dataPlatform:dbt")
