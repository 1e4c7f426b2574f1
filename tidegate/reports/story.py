"""A finished run, told for whoever finds it in DataHub months later."""

from collections.abc import Mapping

from tidegate.model.plans import Plan
from tidegate.model.proposals import Examination
from tidegate.model.prose import Code, Heading, Line, Prose, paragraph
from tidegate.model.runs import Ending, Run
from tidegate.model.urns import short_name
from tidegate.reports import sections
from tidegate.wording import count


def story(run: Run, ending: Ending, plan: Plan | None, merged: Mapping[str, Examination]) -> Prose:
    """`merged` holds what was offered in each repository whose pull request was merged."""
    edits = [
        (f"{repository}: ", *sections.edited_file(file))
        for repository, examination in merged.items()
        for file in examination.report.patched
    ]
    return (
        paragraph("Ended ", Code(ending.state), f". {ending.reason}"),
        *sections.what_changed(run),
        *sections.pull_requests(run),
        *((Heading("What tidegate edited"), *sections.bullets(edits)) if edits else ()),
        Heading("Who decided"),
        *sections.bullets(_decisions(run, ending)),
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
    if run.approval:
        message = run.approval.message
        claim = " (a claimed identity)" if message.claimed else ""
        comment = f": {message.comment}" if message.comment else "."
        who = f"{short_name(message.principal)}{claim}"
        lines.append((f"Approved by {who}, for plan ", Code(message.plan_digest[:12]), comment))
    elif ending.merged_without_approval:
        lines.append(("Merged without approval.",))
    lines += [
        (f"{short_name(each.by)} waived {count(len(each.finding_ids), 'finding')}: {each.reason}",)
        for each in run.waivers
    ]
    return lines
