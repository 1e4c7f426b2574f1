"""JUnit XML, as pytest, Surefire and jest-junit write it."""

from collections.abc import Iterator
from datetime import datetime
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from tidegate.change.evidence.cases import bindings_in, detail, moment
from tidegate.change.evidence.model import Bindings, Case, CaseOutcome
from tidegate.core.errors import BadInput
from tidegate.core.wording import clipped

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


def read_junit(name: str, text: str) -> Iterator[Case]:
    pending: list[tuple[Element, Bindings, datetime | None]] = [(_root(name, text), {}, None)]
    while pending:
        element, inherited, ran_at = pending.pop()
        bindings = inherited | bindings_in(_properties(element))
        ran_at = moment(element.get("timestamp")) or ran_at
        if _tag(element) == "testcase":
            yield _case(element, bindings, ran_at)
        else:
            inner = [each for each in element if _tag(each) in (*_SUITES, "testcase")]
            pending += [(each, bindings, ran_at) for each in reversed(inner)]


def _root(name: str, text: str) -> Element:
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


def _case(element: Element, bindings: Bindings, ran_at: datetime | None) -> Case:
    parts = dict.fromkeys(element.get(key, "").strip() for key in ("classname", "name"))
    outcome, message = _outcome(element)
    return Case(
        name="::".join(filter(None, parts)) or "(unnamed)",
        outcome=outcome,
        detail=detail(message),
        bindings=bindings,
        ran_at=ran_at,
    )


def _outcome(case: Element) -> tuple[CaseOutcome, str | None]:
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
