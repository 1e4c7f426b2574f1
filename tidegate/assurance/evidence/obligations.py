"""From who is affected to what must be shown."""

from collections.abc import Iterable, Sequence

from tidegate.impact.siblings import by_asset
from tidegate.model.assessments import Assessment, ConsumerVerdict
from tidegate.model.base import digest_of
from tidegate.model.catalog import Column
from tidegate.model.changes import Change, Rename
from tidegate.model.evidence import Obligation
from tidegate.model.lineage import Consumer
from tidegate.model.surroundings import Surroundings


def obligations_of(
    assessment: Assessment, seen: Surroundings, changes: Sequence[Change]
) -> tuple[Obligation, ...]:
    """One for each changing column and each consumer that is not proved unaffected."""
    affected = {each.urn: each for each in assessment.consumers if each.verdict != "unaffected"}
    tables = by_asset((e for e in seen.impact.consumers if e.urn in affected), seen.dataset.urns)
    new_names = {each.column: each.new_name for each in changes if isinstance(each, Rename)}
    return tuple(
        _obligation(asset, siblings, affected[siblings[0].urn], column, new_names.get(column))
        for asset, siblings in tables.items()
        for column in sorted({each.column for each in changes})
    )


def schema_hash(columns: Iterable[Column]) -> str:
    """Of names and types alone, so that a new description voids no evidence."""
    return digest_of(sorted((each.name, each.type) for each in columns))[:16]


def _obligation(
    asset: str,
    siblings: Sequence[Consumer],
    verdict: ConsumerVerdict,
    field: str,
    new_field: str | None,
) -> Obligation:
    urns = {urn for each in siblings for urn in (each.urn, *each.siblings)}
    return Obligation(
        id=digest_of((asset, field))[:12],
        asset=asset,
        name=siblings[0].name,
        field=field,
        new_field=new_field,
        siblings=tuple(sorted(urns - {asset})),
        dbt_unique_id=next(filter(None, (each.dbt_unique_id for each in siblings)), None),
        repositories=tuple(sorted({place.partition(":")[0] for place in verdict.places})),
        owners=tuple(sorted({owner for each in siblings for owner in each.owners})),
        why=verdict.why,
    )
