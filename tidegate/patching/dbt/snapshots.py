"""Patches a snapshot that YAML defines. It has no SQL to edit, and must keep its stored names."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain, count

from tidegate.code.dbt.manifest import DbtNode, Manifest
from tidegate.code.dbt.render import Template
from tidegate.code.dbt.traced import Excerpt
from tidegate.code.edits import Splice, apply_splices, line_end
from tidegate.code.problems import Problem
from tidegate.core.findings import FindingKind
from tidegate.patching.patcher import FileResult

_CONFIG = "{{ config(materialized='ephemeral') }}"
_METHOD = "The snapshot reads a new ephemeral model, which gives the columns their stored names."


def patch_snapshot(
    node: DbtNode, manifest: Manifest, patch: Callable[[Template], FileResult]
) -> FileResult:
    """Point the snapshot at a new ephemeral model, which holds its query as `patch` edits that."""
    assert node.relation
    query, call = node.excerpt.text, node.relation.text
    result = patch(Template(node.name, node.package, Excerpt(query, str(node.location))))
    # The value may stand in quotes.
    start = node.text.find(call, node.relation.start, node.relation.start + len(call) + 1)
    if result.problems:
        problems = (each.at(node.relation.start) for each in result.problems)
        return replace(result, splices=(), problems=tuple(problems), notes=())
    if not result.splices:
        return replace(result, notes=())
    if start < 0:
        reason = "This snapshot copies every column. Point it at a model that keeps the old names."
        problem = Problem.breaks(FindingKind.STAR, node.relation.start, reason)
        return replace(result, splices=(), problems=(problem,))
    name = _free_name(f"{node.name}_input", manifest)
    mark = '"' if node.text[node.relation.start] == "'" else "'"
    lines = (_CONFIG, "", apply_splices(query, result.splices), "")
    return replace(
        result,
        splices=(Splice(start, start + len(call), f"ref({mark}{name}{mark})"),),
        creates=(
            (node.package.folder_of("model") / f"{name}.sql", line_end(node.text).join(lines)),
        ),
        method=f"{_METHOD} {result.method}",
        notes=(),
    )


def _free_name(wanted: str, manifest: Manifest) -> str:
    names = chain([wanted], (f"{wanted}_{number}" for number in count(2)))
    return next(each for each in names if each not in manifest.nodes)
