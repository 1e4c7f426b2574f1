"""What a burst of schema versions has left broken, and whether a run's cause is gone."""

from collections.abc import Sequence
from contextlib import suppress

from tidegate.errors import BadInput
from tidegate.impact.drift import find_drifts, locate
from tidegate.impact.schemas import Schema, history_of, same_type
from tidegate.model.catalog import Column, Drift, SchemaVersion
from tidegate.model.changes import Retype
from tidegate.model.keys import normalised
from tidegate.model.runs import Run


def lasting_drifts(versions: Sequence[SchemaVersion], first_version: int) -> list[Drift]:
    """What is broken now, measured against the schema before `first_version`. Oldest first.

    Whatever came and went in between does not count. Each drift is the one that `tidegate drift`
    finds for the same changes, so that both arrive at one run.
    """
    seen = [each for each in versions if each.columns]
    burst = [each for each in seen if each.version < first_version][-1:]
    burst += [each for each in seen if each.version >= first_version]
    net = find_drifts([burst[0], burst[-1]]) if burst else ()
    if not net:
        return []
    unexplained, drifts = _parts(net[0]), []
    for drift in reversed(find_drifts(burst)):
        if _parts(drift) <= unexplained:
            unexplained -= _parts(drift)
            drifts.append(drift)
    if unexplained:
        drifts.append(_remainder(net[0], unexplained, versions))
    return sorted(drifts, key=lambda drift: drift.version)


def is_reverted(run: Run, versions: Sequence[SchemaVersion]) -> bool:
    """Whether DataHub has shown the run's changes, and now shows every column as it was before.

    A run that was started ahead of the ingestion has not been reverted.
    """
    history = history_of(versions)
    earlier = [schema for schema in history if schema.version < run.key.version]
    later = history[len(earlier) :]
    for change in run.changes:
        original = next(filter(None, (s.find(change.column) for s in reversed(earlier))), None)
        if original is None and isinstance(change, Retype) and change.old_type:
            original = Column(name=change.column, type=change.old_type)
        intact = [_has(schema, original or Column(name=change.column, type="")) for schema in later]
        if all(intact) or not intact[-1]:
            return False
    return bool(run.changes)


def _has(schema: Schema, column: Column) -> bool:
    found = schema.find(column.name)
    return found is not None and same_type(found.type, column.type)


def _parts(drift: Drift) -> set[tuple[str, ...]]:
    undecided = {("ambiguous", each.column.casefold()) for each in drift.ambiguities}
    return undecided | set(map(tuple, normalised(drift.changes)))


def _remainder(net: Drift, parts: set[tuple[str, ...]], versions: Sequence[SchemaVersion]) -> Drift:
    """Changes that took several versions, or whose version has been partly undone."""
    nothing = Drift(version=net.version)
    rest = net.replace(
        changes=tuple(c for c in net.changes if _parts(nothing.replace(changes=(c,))) <= parts),
        ambiguities=tuple(
            a for a in net.ambiguities if _parts(nothing.replace(ambiguities=(a,))) <= parts
        ),
    )
    with suppress(BadInput):
        if not rest.ambiguities:
            return rest.replace(version=min(locate(versions, rest.changes).version, net.version))
    return rest
