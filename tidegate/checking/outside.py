"""Joins the verdicts on the folder's code to what DataHub knows about a changed table."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from tidegate.catalog.impact.assessment import assess
from tidegate.catalog.impact.code_readings import CodeReading, CodeReadings
from tidegate.catalog.lineage import Consumer
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.checking.results import CatalogImpact, ChangedTable, CheckReport, OutsideConsumer
from tidegate.config.policies import RiskSettings
from tidegate.core.changes import Change, Drop, Redefine
from tidegate.core.urns import short_name
from tidegate.patching.model import FilePatch, PatchReport

_REPOSITORY = "branch"


def parts_to_assess(table: ChangedTable) -> list[ChangedTable]:
    """What can break a consumer, and apart from that what can only change its values."""
    if table.removed:
        return [table]
    redefined = tuple(each for each in table.changes if isinstance(each, Redefine))
    structural = table.replace(changes=table.structural_changes, rows_change=False, doubt="")
    parts = (structural, table.replace(changes=redefined))
    return [each for each in parts if each.changes or each.changes_whole] or [table]


def combined(parts: Sequence[CatalogImpact]) -> CatalogImpact:
    """One table's impact from those of its parts. The first verdict on a consumer stands."""
    outside: dict[str, OutsideConsumer] = {}
    for consumer in (each for part in parts for each in part.outside):
        outside.setdefault(consumer.urn, consumer)
    doubt = next((part.doubt for part in parts if part.doubt), "")
    return parts[0].replace(outside=tuple(outside.values()), doubt=doubt)


def with_owner_names(impact: CatalogImpact, people: Mapping[str, str]) -> CatalogImpact:
    """Name the owners of the consumers outside the folder. `people` has display names by URN."""
    outside = (
        each.replace(owner_names=tuple(people.get(urn) or short_name(urn) for urn in each.owners))
        for each in impact.outside
    )
    return impact.replace(outside=tuple(outside))


def catalog_impact(
    table: ChangedTable, report: CheckReport, seen: CatalogSnapshot, rules: RiskSettings
) -> CatalogImpact:
    """Assess a changed table with DataHub's lineage, and list the consumers outside the folder."""
    changes = _changes(table, seen)
    reports = {_REPOSITORY: _as_patch_report(table, report)}
    code = CodeReadings(seen.dataset, seen.impact, reports, (change.column for change in changes))
    known = {each.urn: each for each in seen.impact.consumers}

    def reading(consumer: Consumer) -> CodeReading | None:
        return code.of([consumer, *(known[urn] for urn in consumer.siblings if urn in known)])

    # Column lineage describes the base's code, which the branch may have fixed.
    consumers = tuple(
        each.replace(precision="dataset") if (found := reading(each)) and found.is_clean else each
        for each in seen.impact.consumers
    )
    current = seen.replace(impact=seen.impact.replace(consumers=consumers))
    assessment = assess(current, changes, reports, (), rules)
    outside = tuple(
        OutsideConsumer(
            urn=each.urn,
            name=known[each.urn].name,
            verdict=each.verdict if table.may_break else "unknown" if table.doubt else "changes",
            why=each.why,
            owners=known[each.urn].owners,
        )
        for each in assessment.consumers
        if each.verdict != "unaffected" and known[each.urn].direct and not reading(known[each.urn])
    )
    others = seen.dataset.other_names
    return CatalogImpact(
        table=table.table,
        urn=seen.dataset.urn,
        sql_names=(seen.dataset.table, *others) if others else (),
        outside=outside,
        assessment=assessment,
        doubt="" if seen.impact.complete else "Its lineage could not be read in full.",
    )


def _changes(table: ChangedTable, seen: CatalogSnapshot) -> list[Change]:
    """A change to the whole table counts as one to each of its columns."""
    named = {change.column.lower() for change in table.changes}
    others = [each.name for each in seen.columns if each.name.lower() not in named]
    if table.removed:
        return [*table.changes, *(Drop(column=name) for name in others)]
    return [*table.changes, *(Redefine(column=name) for name in others if table.changes_whole)]


def _as_patch_report(table: ChangedTable, report: CheckReport) -> PatchReport:
    readers = [each for each in report.consumers if table.table in each.reads]
    affected = [each for each in readers if each.verdict != "unaffected"]
    # DataHub still has a reader that the branch points at the table's new name.
    judged = {each.path for each in readers}
    gone = [path for path in report.edited_sql if table.removed and path not in judged]
    return PatchReport(
        files=tuple(
            FilePatch(path=each.path, status="manual", findings=each.findings) for each in affected
        ),
        readers=(*(each.path for each in readers), *gone),
        builds=(
            *(name for e in readers for name in e.builds),
            *(PurePosixPath(e).stem for e in gone),
        ),
        affected_builds=tuple(name for each in affected for name in each.builds),
    )
