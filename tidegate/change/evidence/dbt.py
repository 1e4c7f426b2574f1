"""dbt's run_results.json, and the manifest.json that says what each test is about."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from tidegate.change.evidence.cases import bindings_in, detail, moment
from tidegate.change.evidence.model import Bindings, Case, CaseOutcome
from tidegate.core.errors import BadInput
from tidegate.core.wording import clipped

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


class RunResults(BaseModel):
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


class Manifest(BaseModel):
    metadata: _Metadata
    nodes: dict[str, _Node]


def read_artifact(name: str, data: object) -> RunResults | Manifest:
    try:
        if isinstance(data, dict) and "nodes" in data and "parent_map" in data:
            return Manifest.model_validate(data)
        run = RunResults.model_validate(data)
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


def read_run(run: RunResults, manifests: Sequence[Manifest]) -> Iterator[Case]:
    own_last = sorted(
        manifests, key=lambda m: m.metadata.invocation_id == run.metadata.invocation_id
    )
    nodes = {key: node for manifest in own_last for key, node in manifest.nodes.items()}
    built = {_unquoted(e.relation_name): e.unique_id for e in run.results if e.relation_name}
    shared = bindings_in(_texts(run.metadata.env))
    for result in run.results:
        outcome, message = _outcome(result, run.args)
        yield Case(
            name=result.unique_id,
            outcome=outcome,
            detail=detail(message),
            bindings=shared | _subject(result, nodes.get(result.unique_id), built),
            ran_at=moment(run.metadata.generated_at),
        )


def _outcome(result: _Result, arguments: _Arguments) -> tuple[CaseOutcome, str]:
    outcome = _OUTCOMES.get(result.status, "skipped")
    if outcome != "passed":
        return outcome, str(result.message or f"dbt says: {result.status}.")
    if result.unique_id.partition(".")[0] not in _KINDS_THAT_EXECUTE:
        return "skipped", "dbt runs nothing for this kind of node."
    if arguments.empty:
        return "skipped", "With --empty, dbt read no rows."
    return "passed", ""


def _subject(result: _Result, node: _Node | None, built: Mapping[str, str]) -> Bindings:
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
    named = bindings_in(each for each in _texts(node.config.meta) if "tidegate" in each[0].lower())
    subject: Bindings = {"asset": named.get("asset", tested), "field": named.get("field", ())}
    return {binding: values for binding, values in subject.items() if values}


def _texts(mapping: Mapping[str, Any] | None) -> Iterator[tuple[str, str]]:
    for key, value in (mapping or {}).items():
        for each in value if isinstance(value, list) else (value,):
            if isinstance(each, str | int):
                yield key, str(each)


def _unquoted(relation: str) -> str:
    return re.sub('["`]', "", relation).casefold()
