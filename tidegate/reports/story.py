"""A finished run, told for whoever finds it in DataHub months later."""

from tidegate.core.prose import Code, Heading, Line, Prose, paragraph
from tidegate.core.urns import short_name
from tidegate.core.wording import count, in_utc
from tidegate.reports import sections
from tidegate.reports.decision import Merged
from tidegate.reports.kinds import presenter_of
from tidegate.runs.decisions.model import Decision, RecordedAnswer
from tidegate.runs.plan import Plan
from tidegate.runs.state import Ending, Run


def story(
    run: Run,
    ending: Ending,
    plan: Plan | None,
    merged: Merged,
    decision: Decision,
    *,
    chained: bool,
) -> Prose:
    """`chained` says whether the document holds the audit chain itself."""
    edits = [
        (f"{pull}: ", *sections.edited_file(file))
        for pull, examination in merged
        for file in examination.report.patched
    ]
    evidence = [(Code(e.name), f" {e.outcome}: {e.detail}") for e in decision.evidence]
    return (
        paragraph("Ended ", Code(ending.state), f". {decision.rationale}"),
        *_advisory(decision),
        *presenter_of(run).subject(),
        *sections.pull_requests(run),
        *((Heading("What tidegate edited"), *sections.bullets(edits)) if edits else ()),
        *((Heading("Evidence"), *sections.bullets(evidence)) if evidence else ()),
        Heading("Who decided"),
        *sections.bullets(_who_decided(run, ending, decision)),
        *(presenter_of(run).particulars(plan) if plan else ()),
        *(sections.what_remains(run, plan.findings) if plan else ()),
        *(sections.downstream(run, plan) if plan else ()),
        *_facts(decision),
        *_audit(decision, chained),
        *sections.footer(run),
    )


def _advisory(decision: Decision) -> Prose:
    if not (advisory := decision.advisory):
        return ()
    return (
        paragraph("Advisory, worded by the model ", Code(advisory.model), f": {advisory.text}"),
    )


def _who_decided(run: Run, ending: Ending, decision: Decision) -> list[Line]:
    starter = f" by {short_name(run.requested_by)}" if run.requested_by else ""
    lines: list[Line] = [(f"Started{starter} on {in_utc(run.started_at)}.",)]
    lines += [_answer(each) for each in decision.answers if each.action != "waive"]
    if ending.merged_without_approval:
        lines.append(("Merged without approval.",))
    lines += [
        (f"{short_name(each.by)} waived {count(len(each.finding_ids), 'finding')}: {each.reason}",)
        for each in run.waivers
    ]
    return lines


def _answer(answer: RecordedAnswer) -> Line:
    who = short_name(answer.principal) + (" (a claimed identity)" if answer.claimed else "")
    comment = f": {answer.comment}" if answer.comment else "."
    if answer.action == "approve":
        return (f"Approved by {who}, for plan ", Code(answer.plan_digest[:12]), comment)
    return (f"{'Overridden' if answer.action == 'override' else 'Rejected'} by {who}{comment}",)


def _facts(decision: Decision) -> Prose:
    lines: list[Line] = [
        (f"{name.replace('_', ' ').capitalize()}: ", fact.unknown)
        if fact.unknown
        else (
            f"{name.replace('_', ' ').capitalize()} ({fact.count:,}): ",
            Code(fact.fingerprint[:12]),
        )
        for name, fact in decision.facts.by_name.items()
    ]
    review = f"{decision.review_by:%Y-%m-%d}"
    return (
        Heading("What it relies on"),
        paragraph(f"This decision is due for review on {review}, or when one of these changes."),
        *sections.bullets(lines),
    )


def _audit(decision: Decision, chained: bool) -> Prose:
    where = "This document holds the entries." if chained else "The entries are not kept here."
    return (
        Heading("Audit chain"),
        paragraph(
            f"The head after entry {decision.audit.length} is ",
            Code(decision.audit.digest),
            f". {where} Check them with ",
            Code(f"tidegate audit verify {decision.run_id}"),
            ".",
        ),
    )
