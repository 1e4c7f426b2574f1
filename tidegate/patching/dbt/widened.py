"""Judges a dbt model whose output has a wider column than before."""

from dataclasses import replace

from tidegate.code.dbt.manifest import DbtNode
from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.sql.widenings import widening_of
from tidegate.core.changes import Retype
from tidegate.core.findings import FindingKind
from tidegate.patching.dbt.rendered import RenderedTemplate
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.patcher import FileResult


def with_wider_outputs(result: FileResult, model: RenderedTemplate, node: DbtNode) -> FileResult:
    """Add the wider columns that the model passes on, and a problem for each that it stores."""
    manifest, inline = model.renderer.manifest, model.variants[0].config
    materialized = manifest.config(node, "materialized", inline)
    is_synced = manifest.config(node, "on_schema_change", inline) == "sync_all_columns"
    keeps_types = node.kind == "snapshot" or (materialized == "incremental" and not is_synced)
    rules = rules_to_try(model.renderer.request.dialect)[0]
    passed, problems = [], []
    for statement in model.statements:
        for each in statement.outcome.passed_on:
            reason = (
                f"Column {each.change}: the stored table of {node.name} keeps the old type, so "
                "new values are cut off or fail. Alter that column, and waive this."
            )
            problem = Problem.breaks(FindingKind.COLUMN, each.offset, reason)
            problem = model.located(statement.text, problem)
            wider = widening_of(each.change.old_type, each.change.new_type, rules)
            # dbt lengthens a stored varchar by itself.
            if keeps_types and not (wider and wider.is_of_text and wider.new.expressions):
                problems.append(problem)
            passed.append(replace(each, offset=problem.offset))
    found = tuple(dict.fromkeys([*result.problems, *problems]))
    return replace(result, passed_on=tuple(passed), problems=found)


def must_list(change: Retype, listed: str, renderer: ChangeRenderer) -> bool:
    """Whether YAML needs the new type. If it is only wider, just a contract does."""
    rules = rules_to_try(renderer.request.dialect)[0]
    wider = widening_of(listed, change.new_type, rules)
    if wider is None:
        # A widening leaves alone a type that it does not outgrow.
        return not widening_of(change.old_type, change.new_type, rules)
    if wider.changes_kind:
        return True
    return any(map(renderer.manifest.declared.has_contract, renderer.lookup.builders))
