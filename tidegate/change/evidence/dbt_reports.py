"""Reads dbt's run_results.json, with what manifest.json says of its nodes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from tidegate.change.evidence import dbt_rows
from tidegate.change.evidence.cases import bindings_in, first_line, parse_time
from tidegate.change.evidence.dbt_rows import NodeSql, relations_in, unquoted
from tidegate.change.evidence.model import (
    Bindings,
    Case,
    CaseOutcome,
)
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


class _Metadata(BaseModel):
    dbt_version: str | None = None
    generated_at: str | None = None
    invocation_id: str | None = None
    env: dict[str, Any] | None = None


class _Arguments(BaseModel):
    which: str | None = None
    target: str | None = None
    empty: bool | None = None
    sample: Any = None


class _Result(BaseModel):
    unique_id: str
    status: str
    message: str | int | None = None
    compiled_code: str | None = None
    relation_name: str | None = None
    batch_results: Any = None


class DbtRunResults(BaseModel):
    """The parts of dbt's run_results.json that say what ran, and how it ended."""

    metadata: _Metadata
    args: _Arguments = _Arguments()
    results: list[_Result]


class _Dependencies(BaseModel):
    nodes: list[str] = []


class _Config(BaseModel):
    meta: dict[str, Any] | None = None
    incremental_strategy: Any = None


class _Node(BaseModel):
    attached_node: str | None = None
    raw_code: str | None = None
    compiled_code: str | None = None
    depends_on: _Dependencies = Field(default_factory=_Dependencies)
    config: _Config = Field(default_factory=_Config)


class DbtManifest(BaseModel):
    """The parts of dbt's manifest.json that say what each test is about."""

    metadata: _Metadata
    nodes: dict[str, _Node]


def read_dbt_file(name: str, data: object) -> DbtRunResults | DbtManifest:
    """Read parsed JSON as run results or as a manifest, or raise BadInput."""
    try:
        if isinstance(data, dict) and "nodes" in data and "parent_map" in data:
            return DbtManifest.model_validate(data)
        run = DbtRunResults.model_validate(data)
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


def read_dbt_run(run: DbtRunResults, manifests: Sequence[DbtManifest]) -> Iterator[Case]:
    """Give a case for each node of the run."""
    own_last = sorted(
        manifests, key=lambda m: m.metadata.invocation_id == run.metadata.invocation_id
    )
    nodes = {key: node for manifest in own_last for key, node in manifest.nodes.items()}
    built = {unquoted(e.relation_name): e.unique_id for e in run.results if e.relation_name}
    shared = bindings_in(_texts(run.metadata.env))
    partial = _why_not_all_rows(run, manifests)
    for result in run.results:
        outcome, message = _dbt_outcome(result, partial.get(result.unique_id))
        yield Case(
            name=result.unique_id,
            outcome=outcome,
            detail=first_line(message),
            bindings=shared | _dbt_subject(result, nodes.get(result.unique_id), built),
            ran_at=parse_time(run.metadata.generated_at),
        )


def _why_not_all_rows(run: DbtRunResults, manifests: Sequence[DbtManifest]) -> dict[str, str]:
    """Say, by node, why a pass was not one over all the data."""
    everything, version = [each.unique_id for each in run.results], run.metadata.dbt_version or ""
    if run.args.empty or run.args.sample:
        return dict.fromkeys(everything, dbt_rows.EMPTY if run.args.empty else dbt_rows.SAMPLED)
    if version.startswith(("0.", "1.")):  # these record their flags
        return {}
    own = (m for m in manifests if m.metadata.invocation_id == run.metadata.invocation_id)
    nodes = {key: node for manifest in own for key, node in manifest.nodes.items()}
    sql = {e.unique_id: _sql_of(e, nodes.get(e.unique_id) or _Node()) for e in run.results}
    if version and run.args.empty is None and not any(each.compiled for each in sql.values()):
        queries = (each for each in everything if not each.startswith(("seed.", "unit_test.")))
        return dict.fromkeys(queries, dbt_rows.UNKNOWN)
    return dbt_rows.why_not_all_rows(sql)


def _sql_of(result: _Result, node: _Node) -> NodeSql:
    return NodeSql(
        compiled=result.compiled_code or node.compiled_code or "",
        template=node.raw_code or "",
        relation=result.relation_name or "",
        is_microbatch=bool(result.batch_results)
        or node.config.incremental_strategy == "microbatch",
    )


def _dbt_outcome(result: _Result, partial: str | None) -> tuple[CaseOutcome, str]:
    outcome = _OUTCOMES.get(result.status, "skipped")
    if outcome != "passed":
        return outcome, str(result.message or f"dbt says: {result.status}.")
    if result.unique_id.partition(".")[0] not in _KINDS_THAT_EXECUTE:
        return "skipped", "dbt runs nothing for this kind of node."
    return ("skipped", partial) if partial else ("passed", "")


def _dbt_subject(result: _Result, node: _Node | None, built: Mapping[str, str]) -> Bindings:
    """The assets that a result is about, and the fields too if a test's `meta` names them."""
    kind, _, path = result.unique_id.partition(".")
    if kind == "unit_test":
        return {"asset": (f"model.{'.'.join(path.split('.')[:2])}",)}
    if kind != "test":
        return {"asset": (result.unique_id,)}
    if node is None:
        relations = relations_in(result.compiled_code or "")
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
