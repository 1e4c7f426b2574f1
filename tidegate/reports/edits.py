"""Tells a pull request's reader what was edited, and how sure we are of it."""

from collections import defaultdict
from collections.abc import Sequence

from tidegate.core.prose import Code, Heading, Line, Prose, folded, paragraph
from tidegate.core.wording import count, listed
from tidegate.patching.model import FilePatch
from tidegate.reports import sections
from tidegate.reports.notes import notes_line
from tidegate.runs.repo_change import RepoAnalysis

_MOST_FILES = 8
_PROVED = "The SQL was compared before and after the edit, column by column, without running it."


def edits_prose(aim: str, offered: RepoAnalysis, repository: str) -> Prose:
    """Write the section on the edits. Generated files come last; notes and a long list fold."""
    files = sorted(offered.report.patched, key=_reading_order)
    lines = [sections.edited_place(file, repository) for file in files]
    shown = min(_MOST_FILES, sum(not _is_generated_note(file) for file in files)) or _MOST_FILES
    shown = max(shown, sum(bool(file.learned or file.suggestions) for file in files))
    rest = lines[shown:]
    unlearn = paragraph("Revert a learned edit on this branch, and it is not offered again.")
    return (
        Heading("The edit"),
        paragraph(aim),
        *sections.bullets(lines, shown),
        *([unlearn] if any(file.learned for file in files) else ()),
        *folded(sections.section("The other files", rest)),
    )


def assurance_prose(offered: RepoAnalysis, doubts: Sequence[str], *, is_guess: bool) -> Prose:
    """Write the section on how far the edits can be trusted, with each method once."""
    edited = [file for file in offered.report.patched if file.action == "edit"]
    proved = [file for file in edited if file.assurance == "proved"]
    checked: dict[str, list[str]] = defaultdict(list)
    for file in (each for each in edited if each.assurance != "proved"):
        checked[file.method].append(file.path)
    proviso = " only if the guess is right" if is_guess else ""
    lines: list[Line] = []
    if proved:
        lines.append((f"{_edits_in(len(proved))} proved{proviso}. {_PROVED}",))
    for method, (first, *others) in checked.items():
        more = f" and {count(len(others), 'other file')}" if others else ""
        lines.append((Code(first), f"{more}: checked{proviso}, but not proved. {method}"))
    if offered.verification:
        lines.append(("This repository's ", Code("verify"), " command passed on the edits."))
    if offered.report.notes:
        lines.append((notes_line(offered.report.notes),))
    how: list[Line] = [(each,) for each in dict.fromkeys(file.method for file in proved) if each]
    if passed := [check.name for check in offered.checks if check.outcome == "passed"]:
        how.append((f"The files passed these checks: {listed(passed)}.",))
    return (
        *sections.section("How sure we are", [*lines, *((each,) for each in doubts)]),
        *folded(sections.section("How the edits were checked", how)),
    )


def _reading_order(file: FilePatch) -> tuple[bool, bool, bool]:
    return not (file.learned or file.suggestions), file.action != "edit", _is_generated_note(file)


def _is_generated_note(file: FilePatch) -> bool:
    """Whether it only describes the change, and nothing runs it."""
    return file.action != "edit" and file.path.endswith((".md", ".json"))


def _edits_in(files: int) -> str:
    return f"The edits in {count(files, 'file')} are"
