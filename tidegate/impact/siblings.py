"""Consumers as people count them: a table and its dbt model are one asset."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from tidegate.model.lineage import Consumer
from tidegate.model.urns import platform_of


def by_asset(consumers: Iterable[Consumer], own: Collection[str]) -> dict[str, list[Consumer]]:
    """Siblings, under the warehouse's URN and with its entry first. `own` are no consumers."""
    groups: dict[str, list[Consumer]] = defaultdict(list)
    for each in consumers:
        if each.urn not in own:
            groups[min((each.urn, *each.siblings), key=_warehouse_first)].append(each)
    return {
        asset: sorted(siblings, key=lambda each: _warehouse_first(each.urn))
        for asset, siblings in groups.items()
    }


def _warehouse_first(urn: str) -> tuple[bool, str]:
    return platform_of(urn) == "dbt", urn
