"""The timeseries index, in which a point with the same identity overwrites its earlier self."""

import json

from devstack.standins.datahub.store import Row

_IDENTITY = ("timestampMillis", "eventGranularity", "messageId", "partitionSpec")
_WHOLE_TABLE = {"partitionSpec": {"type": "FULL_TABLE", "partition": "FULL_TABLE_SNAPSHOT"}}


class TimeseriesIndex:
    """The points of each entity's timeseries aspects."""

    def __init__(self) -> None:
        self._points: dict[tuple[str, str], dict[str, Row]] = {}

    def update(self, row: Row) -> None:
        value = _WHOLE_TABLE | row.value
        identity = json.dumps([value.get(name) for name in _IDENTITY], sort_keys=True)
        self._points.setdefault((row.urn, row.aspect), {})[identity] = row

    def newest_first(self, urn: str, aspect: str) -> list[Row]:
        points = self._points.get((urn, aspect), {}).values()
        return sorted(points, key=lambda row: -row.value["timestampMillis"])
