"""The sections that pull requests, tickets and documents share."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from tidegate.catalog.assets import by_asset
from tidegate.catalog.lineage import Consumer
from tidegate.catalog.naming import asset_kind, prominence
from tidegate.core.changes import Change, Rename, Supersede
from tidegate.core.prose import (
    Bullets,
    Code,
    Heading,
    Inline,
    Line,
    Link,
    Prose,
    paragraph,
)
from tidegate.core.urns import page_url
from tidegate.core.wording import clipped, count, listed, one_line
from tidegate.patching.lessons import LearnedEdit, LessonOrigin
from tidegate.patching.model import FilePatch
from tidegate.reports.names import asset_name, people
from tidegate.runs.plan import Plan, RunFinding
from tidegate.runs.repo_change import RepoChange
from tidegate.runs.state import Run

Naming = Callable[[str], str]
"""Words a user or a group, given its URN."""
ASKING_AGAIN = "The facts changed after the last approval, so it no longer counts."
_LONGEST_LIST = 40
_LONGEST_SUGGESTION = 300
_USES = {
    "column": "It uses a changed column. ",
    "endpoint": "It probably uses a changed column. ",
    "dataset": "DataHub does not say which columns it uses. ",
}


def bullets(lines: Sequence[Line], most: int = _LONGEST_LIST) -> Prose:
    """Make a list of the first `most` lines, and count the rest."""
    rest = [(f"and {len(lines) - most:,} more",)] if len(lines) > most else []
    return (Bullets((*lines[:most], *rest)),) if lines else ()


def section(title: str, lines: Sequence[Line], most: int = _LONGEST_LIST) -> Prose:
    """Put a list under a heading, or write nothing if it is empty."""
    return (Heading(title), *bullets(lines, most)) if lines else ()


def asset(run: Run, urn: str, name: str) -> Inline:
    """Name an asset, with a link to DataHub if its address is configured."""
    ui = run.policy.datahub_ui
    return Link(name, page_url(ui, urn)) if ui else Code(name)


def changes(run: Run, heading: str) -> Prose:
    """Write the section that lists the run's changes."""
    table = asset(run, run.dataset.urn, run.dataset.table)
    undecided = [
        (Code(each.column), f" is gone; it may now be {' or '.join(each.candidates)}.")
        for each in run.ambiguities
    ]
    return (
        Heading(heading),
        paragraph("In ", table, ":"),
        *bullets([*map(_change, run.changes), *undecided]),
    )


def _change(change: Change) -> Line:
    if isinstance(change, Supersede) and change.inferred_because:
        return (
            *(Code(change.column), " has stopped filling, and ", Code(change.new_name), " fills: "),
            f"{change.inferred_because}. Check that the two hold the same thing.",
        )
    if not isinstance(change, Rename):
        return (Code(change.column), f"{str(change).removeprefix(change.column)}.")
    why = change.inferred_because
    inferred = f" This rename is inferred: {why.rstrip('.')}." if why else ""
    return (Code(change.column), " renamed to ", Code(change.new_name), f".{inferred}")


def edited_file(file: FilePatch, shown_in: str | None = None, *, is_guess: bool = False) -> Line:
    """Say where a file was edited, and how the edit was checked.

    `shown_in` is the repository in which this is published, if it is in one.
    """
    if file.action != "edit":
        return (*_place(file), f". {file.method}")
    proviso = " only if the guess is right" if is_guess else ""
    how = f": {file.assurance}{proviso}. {file.method}"
    return (*_place(file), how, *_lessons(file, shown_in))


def edited_place(file: FilePatch, shown_in: str) -> Line:
    """Say where a file was edited and what was learned for it, or why it is new or removed."""
    why = f" {file.method}" if file.action != "edit" else ""
    return (*_place(file), f".{why}", *_lessons(file, shown_in))


def _place(file: FilePatch) -> Line:
    if file.action != "edit":
        return (Code(file.path), ": new" if file.action == "create" else ": removed")
    lines = [*dict.fromkeys(str(edit.line) for edit in file.edits)]
    return (Code(file.path), f", line{'s' if len(lines) > 1 else ''} {', '.join(lines)}")


def _lessons(file: FilePatch, shown_in: str | None) -> Iterator[Inline]:
    for lesson, origin in {edit.lesson: edit.origin for edit in file.learned}.items():
        yield from _learned(lesson, origin, shown_in)
    yield from _suggestions(file.suggestions, shown_in)


def _learned(lesson: str, origin: LessonOrigin, shown_in: str | None) -> Line:
    if shown_in not in (None, origin.repository):
        return (" Learned from a person's earlier edit (lesson ", Code(lesson), ").")
    place: Inline = origin.repository
    if origin.url:
        place = Link(f"{origin.repository}#{origin.pull_request}", origin.url)
    source = ("a person's edit in ", place, ", run ", Code(origin.run_id))
    return (" Learned from ", *source, " (lesson ", Code(lesson), ").")


def _suggestions(edits: Sequence[LearnedEdit], shown_in: str | None) -> Iterator[Inline]:
    for edit in edits:
        before, after = (
            Code(clipped(one_line(code), _LONGEST_SUGGESTION)) for code in (edit.before, edit.after)
        )
        advice: Line = ("write ", after, " for ", before) if edit.after else ("remove ", before)
        yield from (" Suggestion, not proved and not applied: ", *advice, ".")
        yield from _learned(edit.lesson, edit.origin, shown_in)


def needs_a_person(run: Run, plan: Plan) -> Prose:
    """List the open findings, with how to fix or waive them."""
    if not (findings := plan.findings):
        return ()
    return (
        paragraph("To fix or check by hand:"),
        *bullets(
            [
                (*_finding(run, e, plan), *_suggestions(e.suggestions, e.repository))
                for e in findings
            ]
        ),
        paragraph(*_how_to_settle(run, findings)),
    )


def _how_to_settle(run: Run, findings: Sequence[RunFinding]) -> Line:
    """Only a fix in a configured repository can be seen."""
    in_code = [bool(each.repository) for each in findings]
    way = "tidegate cannot see a fix there. Once one is made, or if none is needed, say so"
    if all(in_code):
        way = "tidegate notices a fix on the base branch. If none is needed, say why"
    elif any(in_code):
        way = (
            "tidegate notices a fix on a repository's base branch, but none elsewhere. "
            "For such a fix, or if none is needed, say so"
        )
    which, hint = ("FINDING", ", with each one's id for FINDING")
    if len(findings) == 1:
        which, hint = findings[0].id, ""
    return (f"{way}{hint}: ", Code(f"tidegate waive {run.id} {which} --reason WHY"))


def what_remains(run: Run, findings: Sequence[RunFinding]) -> Prose:
    """Write the section on the findings that are still open."""
    return section("What remains", [_finding(run, finding) for finding in findings])


def _finding(run: Run, finding: RunFinding, plan: Plan | None = None) -> Line:
    place: Line = (Code(finding.place),)
    if finding.urn:
        place = (
            asset(run, finding.urn, asset_name(plan, finding.urn)),
            f" ({asset_kind(finding.urn)})",
        )
    elif finding.path:
        place = (Code(f"{finding.path}:{finding.line}"), f" in {finding.repository}")
    return (*place, f": {finding.reason} (", Code(finding.id), ")")


def downstream(run: Run, plan: Plan) -> Prose:
    """Write the section on the consumers and their owners."""
    assets = by_asset(plan.impact.consumers, run.dataset.urns).values()
    consumers = [next((e for e in siblings if e.owners), siblings[0]) for siblings in assets]
    in_order = sorted(consumers, key=lambda e: (prominence(e.urn), not e.direct, len(e.route)))
    found = f"DataHub shows {count(len(consumers), 'asset')} downstream of the table."
    return (
        Heading("What is downstream"),
        paragraph(found if consumers else "DataHub shows nothing downstream of the table."),
        *map(paragraph, lineage_doubts(plan)),
        *bullets([_consumer(run, plan, each) for each in in_order], most=15),
    )


def lineage_doubts(plan: Plan) -> list[str]:
    """Say that there may be more downstream, if the lineage is partial."""
    lead = "There may be more downstream than we found: the lineage is partial."
    return [] if plan.impact.complete else [" ".join((lead, *plan.impact.gaps[:3]))]


def _consumer(run: Run, plan: Plan, consumer: Consumer) -> Line:
    owners = listed(people(run, consumer.owners, plan))
    use = _USES[consumer.precision] if run.changes else ""
    owned = f"Owned by {owners}" if owners else "It has no owner"
    facts = f" ({asset_kind(consumer.urn)}). {use}{owned}."
    return (asset(run, consumer.urn, consumer.name), facts)


def pull_requests(run: Run, phases: Mapping[str, str] | None = None) -> Prose:
    """Write the section that links to the run's pull requests, with their `phases` by label."""
    notes = {label: f" ({phase})" for label, phase in (phases or {}).items() if phase != "direct"}
    lines = [
        (Link(repo.label, pull.url), f"{notes.get(repo.label, '')}: {pull_request_state(repo)}")
        for repo, pull in run.pull_requests
    ]
    return section("Pull requests", lines)


def pull_request_state(repo: RepoChange) -> str:
    """Say in a few words what has become of a pull request."""
    pull = repo.pull_request
    if pull is None:
        return "not opened"
    if repo.remark:
        return repo.remark
    if repo.landed:
        by = f" by {pull.merged_by}" if pull.merged_by else ""
        if repo.may_differ or repo.landed == "edited":
            return f"merged{by} after edits"
        return f"merged {repo.landed}{by}"
    if repo.is_open and repo.taken_over:
        return "open; a person has committed to it"
    return pull.state


def footer(run: Run) -> Prose:
    """Name the run and its ticket."""
    name = Link(run.id, run.temporal_url) if run.temporal_url else Code(run.id)
    ticket: Line = (", ticket ", Link(run.ticket.key, run.ticket.url)) if run.ticket else ()
    burst: Line = (", in the burst ", Code(run.burst)) if run.burst else ()
    return (paragraph("From tidegate: run ", name, *burst, *ticket, "."),)
