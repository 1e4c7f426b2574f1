"""What `check` found, as GitHub Actions' annotations on a pull request's lines."""

import posixpath
from collections.abc import Iterator

from tidegate.checking.results import CheckReport
from tidegate.core.prose import plain_text
from tidegate.core.wording import one_line
from tidegate.reports.check import causes_in, headline, worth_showing

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def annotations(report: CheckReport, folder: str) -> Iterator[str]:
    """An error for what blocks, a warning for other faults, and a notice for each edited table.

    `folder` is the checked folder's path in the repository, from whose top GitHub counts.
    """

    def annotation(level: str, path: str, line: int, title: str, message: str) -> str:
        file = posixpath.normpath(posixpath.join(folder, path)).translate(_IN_PROPERTY)
        text = one_line(message).translate(_IN_MESSAGE)
        return f"::{level} file={file},line={line},title=tidegate {title}::{text}"

    for file in report.consumers:
        level = "error" if file.blocks else "warning"
        title = f"{file.verdict} (accepted)" if file.accepted else file.verdict
        for each in worth_showing(file):
            yield annotation(level, file.path, each.line, title, each.reason)
    for cause in causes_in(report):
        if cause.table and cause.consumers:
            level = "error" if any(each.blocks for each in cause.outside) else "notice"
            yield annotation(level, cause.table.path, 1, "check", plain_text(cause.line))
    if report.verdict != "harmless":
        yield f"{headline(report)}."
