"""The text of a repair's commit and pull request."""

from tidegate.markdown import without_references
from tidegate.model.plans import Plan
from tidegate.model.proposals import Examination
from tidegate.model.prose import Bullets, Code, Heading, Prose, paragraph
from tidegate.model.runs import Run
from tidegate.plaintext import one_line
from tidegate.reports import sections
from tidegate.wording import clipped


def title(run: Run) -> str:
    return clipped(without_references(f"Repair readers of {one_line(run.title)}"), 200)


def commit_message(run: Run) -> str:
    return (
        f"{title(run)}\n\n"
        "Absorb the change where the table is read, so that every consumer keeps\n"
        "its columns and rows.\n\n"
        f"Tidegate-Run: {run.id}\n"
    )


def body(run: Run, plan: Plan, repository: str, offered: Examination) -> Prose:
    findings = [each for each in plan.findings if each.repository in (repository, None)]
    verified: Prose = ()
    if offered.verification:
        verified = (
            paragraph("This repository's ", Code("verify"), " command passed on the edits."),
        )
    learned: Prose = ()
    if any(file.learned for file in offered.report.patched):
        learned = (paragraph("Revert a learned edit on this branch, and it is not offered again."),)
    return (
        *sections.what_changed(run),
        Heading("What was edited, and how it was checked"),
        paragraph(
            "The aim of every edit: the same columns, in the same order, with the same rows."
        ),
        *sections.bullets([sections.edited_file(file) for file in offered.report.patched]),
        *verified,
        *learned,
        *(
            sections.needs_a_person(run, findings)
            or (Heading("What needs a person"), paragraph("Nothing but this review."))
        ),
        Heading("What happens next"),
        Bullets(
            (
                (
                    "Merging: tidegate reads what landed and analyses it again. Once the plan is "
                    "approved and no broken reference remains, it resolves the DataHub incident. "
                    "It never merges by itself.",
                ),
                (
                    "Closing: this declines the repair. It is not proposed again, and the "
                    "incident stays open unless the base branch already holds a fix.",
                ),
                (
                    "Committing to this branch: tidegate stops updating it. Until then it redoes "
                    "the edits when the base branch changes under them.",
                ),
            )
        ),
        *sections.how_to_approve(run, plan),
        *sections.downstream(run, plan),
        *sections.footer(run),
    )
