"""Files to reports. The content tells the format; the file's name does not matter."""

from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic_core import from_json

from tidegate.change.evidence.dbt import Manifest, RunResults, read_artifact, read_run
from tidegate.change.evidence.junit import read_junit
from tidegate.change.evidence.model import Artifact, Case, TestReport
from tidegate.core.encoding import decode
from tidegate.core.errors import BadInput
from tidegate.core.value import digest_of
from tidegate.core.wording import headline

MAX_BYTES = 32 * 2**20
MAX_CASES = 50_000
_LONGEST_NAME = 200
_REMEDY = "Give a JUnit XML report or dbt's run_results.json."


def read_reports(files: Sequence[tuple[str, bytes]]) -> tuple[TestReport, ...]:
    """A dbt manifest among the files explains the run results, and is no report itself."""
    named = [(headline(name, _LONGEST_NAME), data) for name, data in files]
    contents = [_content(name, data) for name, data in named]
    manifests = [each for each in contents if isinstance(each, Manifest)]
    if manifests and len(manifests) == len(files):
        raise BadInput("A dbt manifest holds no results.", "Give run_results.json along with it.")
    reports = []
    for (name, data), content in zip(named, contents, strict=True):
        if isinstance(content, RunResults):
            reports.append(_report(name, data, "dbt", read_run(content, manifests)))
        elif isinstance(content, str):
            reports.append(_report(name, data, "junit", read_junit(name, content)))
    return tuple(reports)


def _content(name: str, data: bytes) -> str | RunResults | Manifest:
    """XML as text, or one of dbt's files."""
    if len(data) > MAX_BYTES:
        raise BadInput(
            f"{name} is larger than {MAX_BYTES // 2**20} MiB.",
            "Leave the tests' captured output out of it, or split it.",
        )
    text = decode(data)[0].strip(" \t\r\n\ufeff\x1a")
    if text.startswith("<"):
        return text
    if not text.startswith(("{", "[")):
        raise BadInput(f"{name} is {'neither XML nor JSON' if text else 'empty'}.", _REMEDY)
    try:
        parsed = from_json(text)
    except ValueError as error:
        raise BadInput(
            f"{name} is not valid JSON: {error}.", "Give the whole file, as dbt wrote it."
        ) from None
    return read_artifact(name, parsed)


def _report(
    name: str, data: bytes, kind: Literal["junit", "dbt"], cases: Iterable[Case]
) -> TestReport:
    read: list[Case] = []
    for case in cases:
        if len(read) == MAX_CASES:
            raise BadInput(f"{name} has more than {MAX_CASES:,} cases.", "Split the report.")
        read.append(case)
    artifact = Artifact(name=name, sha256=digest_of(data), format=kind)
    return TestReport(artifact=artifact, cases=tuple(read))
