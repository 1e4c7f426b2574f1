"""Reads test reports: JUnit XML (pytest, Surefire, jest-junit) and dbt's run_results.json."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Literal
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from tidegate.change.evidence.model import (
    Artifact,
    Binding,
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
_SPELLINGS: dict[Binding, tuple[str, ...]] = {
    "asset": ("asset", "asseturn", "consumer", "consumerurn"),
    "field": ("field", "fields", "fieldpath", "column", "columns"),
    "schema_hash": ("schemahash",),
    "revision": ("revision", "sourcerevision", "commit", "commitsha", "gitsha"),
    "environment": ("environment", "env"),
    "ci_run": ("cirun", "cirunid"),
}
_BY_SPELLING = {name: binding for binding, names in _SPELLINGS.items() for name in names}
_PREFIX = "tidegate"
_LONGEST_DETAIL = 200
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
_COMMANDS_THAT_EXECUTE = ("build", "run", "test", "snapshot", "seed", "retry")
_KINDS_THAT_EXECUTE = ("model", "snapshot", "seed", "test", "unit_test")
_OUTCOMES: dict[str, CaseOutcome] = {
    "success": "passed",
    "pass": "passed",
    "error": "failed",
    "fail": "failed",
    "runtime error": "failed",
    "partial success": "failed",
}
_NOT_CODE = re.compile(r"--[^\n]*|/\*.*?(?:\*/|\Z)|'[^']*'", re.DOTALL)
_PART = r'(?:"[^"\n]{1,255}"|`[^`\n]{1,255}`|[\w$-]+)'
_RELATION = re.compile(rf"\b(?:from|join)\s+({_PART}(?:\.{_PART})+)", re.IGNORECASE)


class _Metadata(BaseModel):
    generated_at: str | None = None
    invocation_id: str | None = None
    env: dict[str, Any] | None = None


class _Arguments(BaseModel):
    which: str | None = None
    empty: bool | None = None


class _Result(BaseModel):
    unique_id: str
    status: str
    message: str | int | None = None
    compiled_code: str | None = None
    relation_name: str | None = None


class _DbtRunResults(BaseModel):
    metadata: _Metadata
    args: _Arguments = _Arguments()
    results: list[_Result]


class _Dependencies(BaseModel):
    nodes: list[str] = []


class _Config(BaseModel):
    meta: dict[str, Any] | None = None


class _Node(BaseModel):
    attached_node: str | None = None
    depends_on: _Dependencies = Field(default_factory=_Dependencies)
    config: _Config = Field(default_factory=_Config)


class _DbtManifest(BaseModel):
    """The parts of dbt's manifest.json that say what each test is about."""

    metadata: _Metadata
    nodes: dict[str, _Node]


def read_reports(files: Sequence[tuple[str, bytes]]) -> tuple[TestReport, ...]:
    """Read files by content, not name. A dbt manifest explains run results, and is no report."""
    named = [(headline(name, _LONGEST_NAME), data) for name, data in files]
    contents = [_content(name, data) for name, data in named]
    manifests = [each for each in contents if isinstance(each, _DbtManifest)]
    if manifests and len(manifests) == len(files):
        raise BadInput("A dbt manifest holds no results.", "Give run_results.json along with it.")
    reports = []
    for (name, data), content in zip(named, contents, strict=True):
        if isinstance(content, _DbtRunResults):
            reports.append(_report(name, data, "dbt", _read_dbt_run(content, manifests)))
        elif isinstance(content, str):
            reports.append(_report(name, data, "junit", _read_junit(name, content)))
    return tuple(reports)


def _bindings_in(properties: Iterable[tuple[str, str]]) -> Bindings:
    """Find bindings among properties, in any case or punctuation. Those with our prefix win."""
    ours: dict[Binding, list[str]] = {}
    bare: dict[Binding, list[str]] = {}
    for name, value in properties:
        letters = re.sub(r"[\W_]", "", name).lower()
        if (binding := _BY_SPELLING.get(letters.removeprefix(_PREFIX))) and value.strip():
            found = ours if letters.startswith(_PREFIX) else bare
            found.setdefault(binding, []).append(value.strip())
    return {binding: tuple(dict.fromkeys(values)) for binding, values in (bare | ours).items()}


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


def _parse_time(text: str | None) -> datetime | None:
    """Parse a time. One with no zone is taken as UTC, which is what jest-junit means by it."""
    try:
        read = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return read if read.tzinfo else read.replace(tzinfo=UTC)


def _first_line(message: str | None) -> str:
    """Keep a message's first line alone: a trace is long, and may quote rows of data."""
    return headline((message or "").strip().partition("\n")[0], _LONGEST_DETAIL)


def _read_junit(name: str, text: str) -> Iterator[Case]:
    pending: list[tuple[Element, Bindings, datetime | None]] = [(_junit_root(name, text), {}, None)]
    while pending:
        element, inherited, ran_at = pending.pop()
        bindings = inherited | _bindings_in(_properties(element))
        ran_at = _parse_time(element.get("timestamp")) or ran_at
        if _tag(element) == "testcase":
            yield _junit_case(element, bindings, ran_at)
        else:
            inner = [each for each in element if _tag(each) in (*_SUITES, "testcase")]
            pending += [(each, bindings, ran_at) for each in reversed(inner)]


def _read_dbt_file(name: str, data: object) -> _DbtRunResults | _DbtManifest:
    try:
        if isinstance(data, dict) and "nodes" in data and "parent_map" in data:
            return _DbtManifest.model_validate(data)
        run = _DbtRunResults.model_validate(data)
    except ValidationError as error:
        place = clipped(".".join(map(str, error.errors()[0]["loc"])), 80) or "its top level"
        raise BadInput(
            f"{name} is JSON, but not dbt's run_results.json: {place} is missing or misshapen.",
            "Give target/run_results.json from `dbt build` or `dbt test`.",
        ) from None
    if run.args.which and run.args.which not in _COMMANDS_THAT_EXECUTE:
        raise BadInput(
            f"{name} comes from dbt's {clipped(run.args.which, 40)!r}, which proves nothing.",
            "Copy the file straight after `dbt build` or `dbt test`: later commands overwrite it.",
        )
    return run


def _read_dbt_run(run: _DbtRunResults, manifests: Sequence[_DbtManifest]) -> Iterator[Case]:
    own_last = sorted(
        manifests, key=lambda m: m.metadata.invocation_id == run.metadata.invocation_id
    )
    nodes = {key: node for manifest in own_last for key, node in manifest.nodes.items()}
    built = {_unquoted(e.relation_name): e.unique_id for e in run.results if e.relation_name}
    shared = _bindings_in(_texts(run.metadata.env))
    for result in run.results:
        outcome, message = _dbt_outcome(result, run.args)
        yield Case(
            name=result.unique_id,
            outcome=outcome,
            detail=_first_line(message),
            bindings=shared | _dbt_subject(result, nodes.get(result.unique_id), built),
            ran_at=_parse_time(run.metadata.generated_at),
        )


def _content(name: str, data: bytes) -> str | _DbtRunResults | _DbtManifest:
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
    return _read_dbt_file(name, parsed)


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
        detail=_first_line(message),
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


def _dbt_outcome(result: _Result, arguments: _Arguments) -> tuple[CaseOutcome, str]:
    outcome = _OUTCOMES.get(result.status, "skipped")
    if outcome != "passed":
        return outcome, str(result.message or f"dbt says: {result.status}.")
    if result.unique_id.partition(".")[0] not in _KINDS_THAT_EXECUTE:
        return "skipped", "dbt runs nothing for this kind of node."
    if arguments.empty:
        return "skipped", "With --empty, dbt read no rows."
    return "passed", ""


def _dbt_subject(result: _Result, node: _Node | None, built: Mapping[str, str]) -> Bindings:
    """The assets that a result is about, and the fields too if a test's `meta` names them."""
    kind, _, path = result.unique_id.partition(".")
    if kind == "unit_test":
        return {"asset": (f"model.{'.'.join(path.split('.')[:2])}",)}
    if kind != "test":
        return {"asset": (result.unique_id,)}
    if node is None:
        # dbt writes every ref as a dotted name, which sets it apart from a CTE's.
        code = _NOT_CODE.sub(" ", result.compiled_code or "")
        relations = dict.fromkeys(map(_unquoted, _RELATION.findall(code)))
        return {"asset": tuple(built.get(each, each) for each in relations)} if relations else {}
    tested = (node.attached_node,) if node.attached_node else tuple(node.depends_on.nodes)
    # Only these two: a manifest may come from another run than the results.
    named = _bindings_in(each for each in _texts(node.config.meta) if "tidegate" in each[0].lower())
    subject: Bindings = {"asset": named.get("asset", tested), "field": named.get("field", ())}
    return {binding: values for binding, values in subject.items() if values}


def _texts(mapping: Mapping[str, Any] | None) -> Iterator[tuple[str, str]]:
    for key, value in (mapping or {}).items():
        for each in value if isinstance(value, list) else (value,):
            if isinstance(each, str | int):
                yield key, str(each)


def _unquoted(relation: str) -> str:
    return re.sub('["`]', "", relation).casefold()
