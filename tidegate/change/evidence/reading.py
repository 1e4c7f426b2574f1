"""Reads test reports: JUnit XML (pytest, Surefire, jest-junit) and dbt's run_results.json."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Literal
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring
from pydantic_core import from_json

from tidegate.change.evidence.cases import bindings_in, first_line, parse_time
from tidegate.change.evidence.dbt_reports import (
    DbtManifest,
    DbtRunResults,
    read_dbt_file,
    read_dbt_run,
)
from tidegate.change.evidence.model import (
    Artifact,
    Bindings,
    Case,
    CaseOutcome,
    EvidenceRequirements,
    TestReport,
)
from tidegate.core.encoding import decode
from tidegate.core.errors import BadInput
from tidegate.core.value import digest_of
from tidegate.core.wording import clipped, headline

MAX_BYTES = 32 * 2**20
MAX_CASES = 50_000
_LONGEST_NAME = 200
_REMEDY = "Give a JUnit XML report or dbt's run_results.json."
MAX_TAGS = 1_000_000
_SUITES = ("testsuites", "testsuite")
# Worst first. Surefire's `rerun` elements follow a failure; its `flaky` ones precede a pass.
_MARKS: dict[str, CaseOutcome] = {
    "failure": "failed",
    "error": "failed",
    "rerunFailure": "failed",
    "rerunError": "failed",
    "skipped": "skipped",
    "flakyFailure": "flaky",
    "flakyError": "flaky",
}
_PASSING_STATUSES = ("", "run", "passed", "pass", "success")


def read_reports(files: Sequence[tuple[str, bytes]]) -> tuple[TestReport, ...]:
    """Read files by content, not name. A dbt manifest explains run results, and is no report."""
    named = [(headline(name, _LONGEST_NAME), data) for name, data in files]
    contents = [_content(name, data) for name, data in named]
    manifests = [each for each in contents if isinstance(each, DbtManifest)]
    if manifests and len(manifests) == len(files):
        raise BadInput("A dbt manifest holds no results.", "Give run_results.json along with it.")
    reports = []
    for (name, data), content in zip(named, contents, strict=True):
        if isinstance(content, DbtRunResults):
            report = _report(name, data, "dbt", read_dbt_run(content, manifests))
            reports.append(report.replace(target=content.args.target or ""))
        elif isinstance(content, str):
            reports.append(_report(name, data, "junit", _read_junit(name, content)))
    return tuple(reports)


def command_variables(required: EvidenceRequirements, revision: str) -> dict[str, str]:
    """The environment for a test command. dbt copies its own variables into its report."""
    known = {
        "TIDEGATE_FIELD": ",".join(sorted({each.field for each in required.obligations})),
        "TIDEGATE_SCHEMA_HASH": required.schema_hash,
        "TIDEGATE_REVISION": revision,
        "TIDEGATE_ENVIRONMENT": next(iter(required.environments), None),
        "TIDEGATE_CI_RUN": required.ci_run,
    }
    return {
        prefix + name: value
        for prefix in ("", "DBT_ENV_CUSTOM_ENV_")
        for name, value in known.items()
        if value
    }


def _read_junit(name: str, text: str) -> Iterator[Case]:
    pending: list[tuple[Element, Bindings, datetime | None]] = [(_junit_root(name, text), {}, None)]
    while pending:
        element, inherited, ran_at = pending.pop()
        bindings = inherited | bindings_in(_properties(element))
        ran_at = parse_time(element.get("timestamp")) or ran_at
        if _tag(element) == "testcase":
            yield _junit_case(element, bindings, ran_at)
        else:
            inner = [each for each in element if _tag(each) in (*_SUITES, "testcase")]
            pending += [(each, bindings, ran_at) for each in reversed(inner)]


def _content(name: str, data: bytes) -> str | DbtRunResults | DbtManifest:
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
    return read_dbt_file(name, parsed)


def _report(
    name: str, data: bytes, kind: Literal["junit", "dbt"], cases: Iterable[Case]
) -> TestReport:
    read = tuple(islice(cases, MAX_CASES + 1))
    if len(read) > MAX_CASES:
        raise BadInput(f"{name} has more than {MAX_CASES:,} cases.", "Split the report.")
    artifact = Artifact(name=name, sha256=digest_of(data), format=kind)
    return TestReport(artifact=artifact, cases=read)


def _junit_root(name: str, text: str) -> Element:
    if text.count("<") > MAX_TAGS:
        raise BadInput(f"{name} has more than {MAX_TAGS:,} tags.", "Split the report.")
    try:
        root = fromstring(text, forbid_dtd=True)
    except DefusedXmlException:
        raise BadInput(
            f"{name} declares a DTD or an entity, which a test report may not.",
            "Remove its <!DOCTYPE>.",
        ) from None
    except ParseError as error:
        raise BadInput(
            f"{name} is not well-formed XML: {error}.",
            "Give the whole file, as the test runner wrote it.",
        ) from None
    if _tag(root) not in _SUITES:
        raise BadInput(
            f"{name} is not a JUnit report: it begins with <{clipped(_tag(root), 40)}>.",
            "Give a file that begins with <testsuites> or <testsuite>.",
        )
    return root


def _junit_case(element: Element, bindings: Bindings, ran_at: datetime | None) -> Case:
    parts = dict.fromkeys(element.get(key, "").strip() for key in ("classname", "name"))
    outcome, message = _junit_outcome(element)
    return Case(
        name="::".join(filter(None, parts)) or "(unnamed)",
        outcome=outcome,
        detail=first_line(message),
        bindings=bindings,
        ran_at=ran_at,
    )


def _junit_outcome(case: Element) -> tuple[CaseOutcome, str | None]:
    children = {_tag(each): each for each in reversed(case)}
    for tag, outcome in _MARKS.items():
        if (mark := children.get(tag)) is not None:
            return outcome, mark.get("message") or mark.text
    # Some runners say only in an attribute that a test failed or did not run.
    status = case.get("status", "").lower()
    if status in _PASSING_STATUSES:
        return "passed", None
    return "failed" if status.startswith(("fail", "error")) else "skipped", status


def _properties(element: Element) -> Iterator[tuple[str, str]]:
    for each in element.iterfind("{*}properties/{*}property"):
        yield each.get("name", ""), each.get("value") or each.text or ""


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]
