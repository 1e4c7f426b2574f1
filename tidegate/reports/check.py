"""What `check` found, for a terminal or a pull request's comment."""

from collections.abc import Iterator, Sequence

from tidegate.checking.results import CatalogImpact, ChangedTable, CheckReport, ConsumerFile
from tidegate.core.prose import Block, Bullets, Code, Heading, Line, Prose, paragraph
from tidegate.core.urns import short_name
from tidegate.core.wording import count
from tidegate.reports.assessment import assessment_prose

_HEADLINES = {
    "breaks": "This branch breaks consumers",
    "unknown": "This branch may break consumers",
    "unaffected": "This branch changes tables, and breaks no known consumer",
}
_MOST_NAMED = 5


def check_prose(report: CheckReport) -> Prose:
    """Write the report of a check. There is none for a harmless diff."""
    if report.verdict == "harmless":
        return ()
    edited = {each.table for each in report.tables if not each.inherited}
    return (
        Heading(_HEADLINES[report.verdict]),
        paragraph(_coverage(report)),
        *_section("Changes", [_table(each) for each in report.tables]),
        *_section("Breaks", list(_findings(report.having("breaks")))),
        *_section("Unknown", list(_findings(report.having("unknown")))),
        *_section("Unaffected", [(Code(each.path),) for each in report.having("unaffected")]),
        *(block for each in report.datahub or () for block in _catalogued(each, edited)),
    )


def _section(title: str, lines: Sequence[Line]) -> Prose:
    return (Heading(title), Bullets(tuple(lines))) if lines else ()


def _coverage(report: CheckReport) -> str:
    coverage = report.coverage
    text = (
        f"Coverage: {count(coverage.files_changed, 'file')} changed, "
        f"{coverage.files_searched:,} searched. {coverage.decided:,} of "
        f"{count(coverage.consumers, 'consumer')} decided: "
        f"{len(report.having('breaks')):,} broken, {len(report.having('unaffected')):,} unaffected."
    )
    if skipped := coverage.not_compared:
        more = f" and {len(skipped) - _MOST_NAMED:,} more" if skipped[_MOST_NAMED:] else ""
        text += f" Not read as definitions: {', '.join(skipped[:_MOST_NAMED])}{more}."
    if report.datahub is None:
        text += " DataHub was not asked, so consumers outside this folder are not counted."
    return text


def _table(table: ChangedTable) -> Line:
    origin = ", through what it reads" if table.inherited else ""
    changes = "; ".join(table.descriptions)
    return (Code(table.table), " (", Code(table.path), f"{origin}): ", changes)


def _findings(consumers: Sequence[ConsumerFile]) -> Iterator[Line]:
    for consumer in consumers:
        for finding in consumer.findings:
            yield (Code(f"{consumer.path}:{finding.line}"), f": {finding.reason}")


def _catalogued(entry: CatalogImpact, edited: set[str]) -> Iterator[Block]:
    if entry.table not in edited and not entry.needs_person:
        return
    yield Heading(f"{entry.table} in DataHub")
    if entry.doubt:
        yield paragraph(f"Its consumers outside this folder are unknown. {entry.doubt}")
    lines = [
        (
            Code(each.name or short_name(each.urn)),
            f" ({each.verdict}): {each.why} Owners: ",
            Code(", ".join(map(short_name, each.owners))) if each.owners else "none",
        )
        for each in entry.outside
    ]
    yield from _section("Read directly, outside this folder", lines)
    if entry.assessment:
        yield from assessment_prose(entry.assessment)
