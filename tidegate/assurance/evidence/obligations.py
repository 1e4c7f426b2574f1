"""From who is affected to what must be shown."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tidegate.model.assessments import Assessment, ConsumerVerdict
from tidegate.model.base import digest_of
from tidegate.model.catalog import Column
from tidegate.model.changes import Change, Rename
from tidegate.model.evidence import Obligation
from tidegate.model.lineage import Consumer
from tidegate.model.surroundings import Surroundings
from tidegate.model.urns import platform_of


def obligations_of(
    assessment: Assessment, seen: Surroundings, changes: Sequence[Change]
) -> tuple[Obligation, ...]:
    """One for each changing column and each consumer that is not proved unaffected."""
    affected = {each.urn: each for each in assessment.consumers if each.verdict != "unaffected"}
    tables: dict[str, list[Consumer]] = defaultdict(list)
    for consumer in seen.impact.consumers:
        if consumer.urn in affected:
            tables[min((consumer.urn, *consumer.siblings))].append(consumer)
    new_names = {each.column: each.new_name for each in changes if isinstance(each, Rename)}
    return tuple(
        _obligation(siblings, affected[siblings[0].urn], column, new_names.get(column))
        for siblings in tables.values()
        for column in sorted({each.column for each in changes})
    )


def schema_hash(columns: Iterable[Column]) -> str:
    """Of names and types alone, so that a new description voids no evidence."""
    return digest_of(sorted((each.name, each.type) for each in columns))[:16]


def _obligation(
    siblings: Sequence[Consumer], verdict: ConsumerVerdict, field: str, new_field: str | None
) -> Obligation:
    urns = {urn for each in siblings for urn in (each.urn, *each.siblings)}
    asset = min(urns, key=lambda urn: (platform_of(urn) == "dbt", urn))
    return Obligation(
        id=digest_of((asset, field))[:12],
        asset=asset,
        name=next((each.name for each in siblings if each.urn == asset), siblings[0].name),
        field=field,
        new_field=new_field,
        siblings=tuple(sorted(urns - {asset})),
        dbt_unique_id=next(filter(None, (each.dbt_unique_id for each in siblings)), None),
        repositories=tuple(sorted({place.partition(":")[0] for place in verdict.places})),
        owners=tuple(sorted({owner for each in siblings for owner in each.owners})),
        why=verdict.why,
    )
