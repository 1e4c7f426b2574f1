"""The answer of a dry run, as a page for people and as JSON for programs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent

from rich.console import RenderableType
from rich.text import Text

from starter.cli.views.layout import Row, grid, plain, print_page
from tidegate.catalog.impact.model import Assessment, ConsumerVerdict, ValidationCheck
from tidegate.change.analysis import ChangeAnalysis, MigrationPackage
from tidegate.core.changes import Change, Phase
from tidegate.core.urns import entity_type, platform_of
from tidegate.core.wording import count
from tidegate.patching.diff import unified_diff
from tidegate.reports.assessment import (
    MOST_SHOWN,
    precedent_headline,
    precedent_points,
    tally,
    who_may_approve,
    worst_first,
)

_STYLES = {
    **dict.fromkeys(("critical", "breaks", "failed"), "bold red"),
    **dict.fromkeys(("high", "manual"), "red"),
    **dict.fromkeys(("medium", "unknown", "inconclusive", "differs", "stale"), "yellow"),
    **dict.fromkeys(("low", "passed", "still applies"), "green"),
    **dict.fromkeys(("none", "decided"), "dim"),
}
_MOST_ROWS = 8
_MOST_NAMES = 6
_MOST_EVIDENCE = 3
_POINTS_PER_CELL = 5


@dataclass(frozen=True)
class Preview:
    """The result of a dry run."""

    analysis: ChangeAnalysis
    changes: Sequence[Change]
    statements: Mapping[Phase, str]
    """The DDL, where no configured repository builds the table."""
    snapshot: Path | None

    def as_json(self) -> dict[str, object]:
        seen, assessment = self.analysis.surroundings, self.analysis.assessment
        choice, direct = self.analysis.choice, self.analysis.direct
        return {
            "verdict": assessment.verdict,
            "replay": self.snapshot is not None,
            "observed_at": seen.taken_at,
            "dataset": seen.dataset,
            "changes": list(self.changes),
            "complete": seen.impact.complete,
            "gaps": seen.impact.gaps,
            **assessment.model_dump(exclude={"seats"}),
            "required_approvers": assessment.seats,
            "packages": [_package_json(*each) for each in self.analysis.packages.items()],
            "statements": self.statements,
            "strategy": choice and choice.strategy,
            "why_strategy": choice and choice.why,
            "tables": [each.dataset.table for each in direct.tables] if direct else [],
            "boundaries": direct.boundaries if direct else (),
        }

    def show(self) -> None:
        print_page(self._parts())

    def _parts(self) -> Iterator[RenderableType]:
        seen, assessment = self.analysis.surroundings, self.analysis.assessment
        if self.snapshot:
            when = f"{seen.taken_at:%Y-%m-%d %H:%M %Z}"
            label = f"Replay of {self.snapshot}, recorded {when}. DataHub was not asked."
            yield plain(label, "bold magenta")
        yield plain(seen.dataset.table, "bold") + plain(f"  {seen.dataset.platform}", "dim")
        yield grid((plain(str(change)),) for change in self.changes)
        if (direct := self.analysis.direct) and direct.tables[0].moved_to:
            yield grid([(plain(f"moved to {direct.tables[0].moved_to}"),)])
        if choice := self.analysis.choice:
            yield from _section(f"Strategy: {choice.strategy}", [(plain(choice.why),)])
        yield from _risk(assessment)
        yield from _section("What it means", list(_concerns(assessment)))
        yield plain(f"\n{tally(assessment).rstrip('.')}", "bold")
        yield from _consumers(assessment)
        uncatalogued = ((plain(place),) for place in assessment.uncatalogued)
        if assessment.uncatalogued:
            yield plain("\nAffected code that DataHub does not know", "bold")
            yield from map(_unbroken, _few(uncatalogued))
        yield from _section("Measured in the warehouse", [*map(_check, assessment.validation)])
        for repository, package in self.analysis.packages.items():
            if parts := list(_package(package)):
                yield plain(f"\nPackage for {repository}", "bold")
                yield from parts
        if direct := self.analysis.direct:
            stops = (
                (plain(each.name, "cyan"), plain(f"{each.reason} {each.to_go_further}"))
                for each in direct.boundaries
            )
            yield from _section("Boundaries, where the change stops", _few(stops))
        if self.statements:
            yield plain(
                "\nNo configured repository builds the table, so the package is DDL", "bold"
            )
        for phase, sql in self.statements.items():
            # Never wrapped, since the rest of a comment would then read as SQL.
            yield plain(f"  -- {phase}\n", "cyan") + plain(indent(sql.strip(), "  "))
        for precedent in assessment.precedents[:MOST_SHOWN]:
            rows = [(_word(word), plain(text)) for word, text in precedent_points(precedent)]
            yield plain(f"\nPrecedent: {precedent.run_id}", "bold")
            yield grid([(plain(precedent_headline(precedent)),)])
            yield grid(rows)
        approvals = (
            (plain("•"), plain(who_may_approve(approval))) for approval in assessment.seats
        )
        yield from _section("Who must approve, the requester aside", _few(approvals))
        yield from _verdict(assessment)


def _package_json(repository: str, package: MigrationPackage) -> dict[str, object]:
    files = [
        file.model_dump(include={"path", "status", "action", "findings", "assurance"})
        | {"diff": unified_diff(file)}
        for file in package.report.files
    ]
    for_people = {"steps": package.steps, "documents": package.documents}
    about = {"repository": repository, "builds_table": package.builds_table}
    return {**about, "files": files, "checks": package.checks, **for_people}


def _risk(assessment: Assessment) -> Iterator[RenderableType]:
    risk, style = assessment.risk, _STYLES[assessment.risk.level]
    filled = risk.score // _POINTS_PER_CELL
    yield Text.assemble(
        ("\nRisk: ", "bold"),
        (f"{risk.level}, {risk.score} of 100  {'█' * filled}", style),
        (f"{'░' * (100 // _POINTS_PER_CELL - filled)}  rules {risk.rules}", "dim"),
    )
    yield grid(
        (plain(f"{each.points:+3}", "bold"), plain(each.name), _evidence(each.evidence))
        for each in risk.factors
    )
    if risk.unknowns:
        yield grid((plain("  ?", "yellow"), plain(each, "yellow")) for each in risk.unknowns)


def _evidence(evidence: Sequence[str]) -> Text:
    """Without the URNs, which --json has. What only they tell apart is told once."""
    lines = list(dict.fromkeys(each.partition(" (urn:li:")[0] for each in evidence))
    more = " …" if len(lines) > _MOST_EVIDENCE else ""
    return plain("\n".join(lines[:_MOST_EVIDENCE]) + more, "dim")


def _concerns(assessment: Assessment) -> Iterator[Row]:
    for each in assessment.concerns:
        yield _word(each.severity), plain(each.head.capitalize()), plain(each.text)


def _consumers(assessment: Assessment) -> Iterator[RenderableType]:
    """One group for each reason."""
    by_reason = defaultdict(list)
    for each in worst_first(assessment):
        by_reason[each.verdict, each.why].append(each)
    hidden = len(assessment.affected)
    for (verdict, why), consumers in list(by_reason.items())[:_MOST_ROWS]:
        names = [_consumer(each) for each in consumers[:_MOST_NAMES]]
        hidden -= len(names)
        yield grid([(_word(verdict), plain(why))])
        yield from names
    if hidden:
        yield _unbroken((_more(hidden),))


def _consumer(consumer: ConsumerVerdict) -> Text:
    kind = f"{platform_of(consumer.urn)} {entity_type(consumer.urn)}".strip()
    places = "".join(f"\n      {place}" for place in consumer.places[:_MOST_EVIDENCE])
    return plain(f"    {consumer.name}", "cyan") + plain(f"  {kind}{places}", "dim")


def _check(check: ValidationCheck) -> Row:
    return _word(check.outcome), plain(f"{check.name}: {check.detail}")


def _package(package: MigrationPackage) -> Iterator[RenderableType]:
    for file in package.report.patched:
        yield _unbroken((plain(f"{file.action:<6}", "cyan"), plain(file.path)))
    for file in package.report.manual:
        for finding in file.findings:
            yield _unbroken((_word("manual"), plain(f"{file.path}:{finding.line}")))
            yield grid([(plain(" " * len("manual")), plain(finding.reason))])
    for step in package.steps:
        yield grid([(plain("step  ", "cyan"), plain(f"{step.text}\n{step.command}".strip()))])
    rows = [_check(check) for check in package.checks if check.outcome != "passed"]
    if passed := sum(check.outcome == "passed" for check in package.checks):
        rows.append((_word("passed"), plain(f"{passed} of {count(len(package.checks), 'check')}")))
    if rows:
        yield grid(rows)


def _unbroken(row: Row) -> Text:
    """Outside a grid, which would cut a long path so that it cannot be clicked or copied."""
    return Text("  ").join([Text(), *row])


def _verdict(assessment: Assessment) -> Iterator[RenderableType]:
    if assessment.blocks:
        yield plain("\nBlocked", "bold red")
        yield grid((plain("•"), plain(block)) for block in assessment.blocks)
    else:
        approvals = count(len(assessment.seats), "approval")
        yield plain(f"\nNothing blocks it. It needs {approvals}.", "bold green")
    yield plain("This was a dry run: nothing was started.", "dim")


def _section(title: str, rows: Sequence[Row]) -> Iterator[RenderableType]:
    if rows:
        yield plain(f"\n{title}", "bold")
        yield grid(rows)


def _few(rows: Iterable[Row]) -> list[Row]:
    every = list(rows)
    if len(every) <= _MOST_ROWS + 1:
        return every
    rest = _more(len(every) - _MOST_ROWS)
    return [*every[:_MOST_ROWS], (*(Text() for _ in every[0][1:]), rest)]


def _more(number: int) -> Text:
    return plain(f"and {number:,} more; --json lists all", "dim")


def _word(word: str) -> Text:
    return plain(word, _STYLES[word])
