"""Which obligations a case is about, and whether it ran against what they demand."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tidegate.change.evidence.model import Binding, Bindings, EvidenceRequirements, Obligation
from tidegate.core.urns import column_name, parse_field, short_name
from tidegate.core.wording import clipped

_SHORTEST_REVISION = 7
_RUN_BINDINGS: tuple[Binding, ...] = ("schema_hash", "revision", "environment", "ci_run")


class Assets:
    """Finds obligations by any name that means only one of the affected consumers."""

    def __init__(self, obligations: Iterable[Obligation]) -> None:
        self._by_id: dict[str, list[Obligation]] = defaultdict(list)
        self._by_name: dict[str, list[Obligation]] = defaultdict(list)
        for each in obligations:
            urns = (each.asset, *each.siblings)
            for key in filter(None, (*urns, each.dbt_unique_id)):
                self._by_id[key].append(each)
            for ending in {
                e for name in (each.name, *map(short_name, urns)) for e in _endings(name)
            }:
                self._by_name[ending].append(each)

    def named(self, names: Iterable[str]) -> list[Obligation]:
        found: dict[str, Obligation] = {}
        for name in names:
            matches = self._by_id.get(name) or self._by_name.get(name.casefold(), [])
            if len({each.asset for each in matches}) == 1:
                found |= {each.id: each for each in matches}
        return list(found.values())


def covers(fields: Iterable[str], obligation: Obligation) -> bool:
    """By the column's old name or its new one, alone or in a list with commas."""
    given = {
        (urn.column if (urn := parse_field(part)) else column_name(part.strip())).casefold()
        for field in fields
        for part in (field, *field.split(","))
    }
    return any(
        name.casefold() in given for name in (obligation.field, obligation.new_field) if name
    )


def differences(
    bindings: Bindings, obligation: Obligation, demand: EvidenceRequirements
) -> dict[Binding, str]:
    """A sentence for each binding that is given, and is not the one demanded."""
    revision = demand.revisions.get(obligation.id)
    wanted: dict[Binding, Sequence[str]] = {
        "schema_hash": (demand.schema_hash,),
        "revision": (revision,) if revision else (),
        "environment": demand.environments,
        "ci_run": (demand.ci_run,) if demand.ci_run else (),
    }
    found: dict[Binding, str] = {}
    for binding in _RUN_BINDINGS:
        given = bindings.get(binding, ())
        if binding == "revision" and not revision:
            found[binding] = "There is no revision to test yet."
        elif len(given) > 1:
            found[binding] = f"Its {binding} has several values: {quoted(given)}."
        elif given and wanted[binding] and not _among(binding, given[0], wanted[binding]):
            expected = " or ".join(map(repr, wanted[binding]))
            found[binding] = f"Its {binding} is {quoted(given)}, not {expected}."
    return found


def quoted(values: Sequence[str]) -> str:
    return clipped(", ".join(map(repr, values)), 200)


def _among(binding: Binding, given: str, wanted: Sequence[str]) -> bool:
    if binding == "revision" and len(given) >= _SHORTEST_REVISION:
        return wanted[0].lower().startswith(given.lower())
    return given.casefold() in (each.casefold() for each in wanted)


def _endings(name: str) -> Iterator[str]:
    parts = name.casefold().split(".")
    return (".".join(parts[start:]) for start in range(len(parts)))
