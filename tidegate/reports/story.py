"""A finished run, told for whoever finds it in DataHub months later."""

from collections.abc import Sequence

from tidegate.model.approvals import Verdict
from tidegate.model.plans import Plan
from tidegate.model.proposals import Examination
from tidegate.model.prose import Code, Heading, Line, Prose, paragraph
from tidegate.model.runs import Ending, Run
from tidegate.model.urns import short_name
from tidegate.reports import sections
from tidegate.reports.kinds import voice_of
from tidegate.wording import count


def story(
    run: Run, ending: Ending, plan: Plan | None, merged: Sequence[tuple[str, Examination]]
) -> Prose:
    """`merged` holds what was offered in each repository whose pull request was merged."""
    edits = [
        (f"{repository}: ", *sections.edited_file(file))
        for repository, examination in merged
        for file in examination.report.patched
    ]
    return (
        paragraph("Ended ", Code(ending.state), f". {ending.reason}"),
        *voice_of(run).subject(),
        *sections.pull_requests(run),
        *((Heading("What tidegate edited"), *sections.bullets(edits)) if edits else ()),
        Heading("Who decided"),
        *sections.bullets(_decisions(run, ending)),
        *(voice_of(run).particulars(plan) if plan else ()),
        *(sections.what_remains(run, plan.findings) if plan else ()),
        *(sections.downstream(run, plan) if plan else ()),
        Heading("Audit chain"),
        paragraph(
            f"The head after entry {run.chain.length} is ",
            Code(run.chain.digest),
            ". Check it with ",
            Code(f"tidegate audit verify {run.id}"),
            ".",
        ),
        *sections.footer(run),
    )


def _decisions(run: Run, ending: Ending) -> list[Line]:
    starter = f" by {short_name(run.requested_by)}" if run.requested_by else ""
    lines: list[Line] = [(f"Started{starter} on {run.started_at:%Y-%m-%d %H:%M} UTC.",)]
    overrides = run.migration.overrides if run.migration else ()
    verdicts = dict.fromkeys((*run.all_approvals, *overrides))
    lines += [_verdict(each) for each in sorted(verdicts, key=lambda each: each.at)]
    if ending.merged_without_approval:
        lines.append(("Merged without approval.",))
    lines += [
        (f"{short_name(each.by)} waived {count(len(each.finding_ids), 'finding')}: {each.reason}",)
        for each in run.waivers
    ]
    return lines


def _verdict(verdict: Verdict) -> Line:
    message = verdict.message
    who = short_name(message.principal) + (" (a claimed identity)" if message.claimed else "")
    comment = f": {message.comment}" if message.comment else "."
    if verdict.action == "override":
        return (f"Overridden by {who}{comment}",)
    return (f"Approved by {who}, for plan ", Code(message.plan_digest[:12]), comment)
