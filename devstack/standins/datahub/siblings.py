"""The server hook that pairs a dbt node with its table in the warehouse."""

from collections.abc import Iterator

from devstack.standins.datahub import urns
from devstack.standins.datahub.registry import Json
from devstack.standins.datahub.store import AspectStore, Row


def associations(changed: Row, store: AspectStore) -> Iterator[tuple[str, Json]]:
    """The `siblings` aspects to write after a change."""
    if changed.aspect not in ("upstreamLineage", "subTypes"):
        return
    if urns.type_of(changed.urn) != "dataset" or not (pair := _pair(changed, store)):
        return
    node, table = pair
    known = store.value(table, "siblings").get("siblings", [])
    if node in known and table in store.value(node, "siblings").get("siblings", []):
        return
    yield node, {"siblings": [table], "primary": True}
    existing = [urn for urn in dict.fromkeys([*known, node]) if urn in store.entities]
    yield table, {"siblings": existing, "primary": False}


def _pair(changed: Row, store: AspectStore) -> tuple[str, str] | None:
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
