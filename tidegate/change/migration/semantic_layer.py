"""dbt's semantic models, which `dbt build` never checks against the table's columns."""

from collections.abc import Iterator
from contextlib import suppress

from ruamel.yaml.nodes import MappingNode, Node

from tidegate.change.migration.checkout import Checkout
from tidegate.change.migration.moves import Move
from tidegate.code.dbt.project import YAML_SUFFIXES
from tidegate.code.dbt.yaml_nodes import (
    InvalidYaml,
    as_scalar,
    child,
    compose,
    items,
    pairs,
    span_of,
    text_of,
)
from tidegate.code.edits import Splice, line_end
from tidegate.code.files import SourceFile
from tidegate.code.problems import Problem
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind

METHOD = "Each field keeps its name, and gets the new column as its `expr`."


def semantic_uses(checkout: Checkout, file: SourceFile) -> Iterator[tuple[Problem, Splice | None]]:
    """Each field that reads an old column, with its edit if it is just that column renamed."""
    for field in _fields(checkout, file):
        source = child(field, "expr") or child(field, "name")
        for move in checkout.moves:
            if source and Words([move.old]).occur_in(text_of(source)):
                remedy = f"Give it an `expr` that reads {move.new}." if move.new else "Remove it."
                reason = f"This field reads {move.old}. {remedy}"
                problem = Problem.breaks(FindingKind.COLUMN, span_of(source)[0], reason)
                yield problem, _edit(file.text, field, source, move)


def _fields(checkout: Checkout, file: SourceFile) -> Iterator[Node]:
    if file.location.suffix not in YAML_SUFFIXES or "semantic_models" not in file.text:
        return
    lookups = checkout.index.lookups(checkout.request.table)
    holding = [each for each in lookups if file.location in each.manifest.project.kinds]
    with suppress(InvalidYaml):  # the file's own patcher reports that
        for model in items(child(compose(file.text), "semantic_models")):
            if any(each.is_named_in(text_of(model, "model")) for each in holding):
                for kind in ("entities", "dimensions", "measures"):
                    yield from items(child(model, kind))


def _edit(text: str, field: Node, source: Node, move: Move) -> Splice | None:
    if not move.new.isidentifier() or move.new_type or text_of(source).lower() != move.old.lower():
        return None
    if child(field, "expr"):
        return Splice(*span_of(source), as_scalar(move.new))
    end = text.find(line_end(text), span_of(source)[1])
    if end < 0 or not isinstance(field, MappingNode) or field.flow_style:
        return None
    margin = " " * next(pairs(field))[0].start_mark.column
    return Splice(end, end, f"{line_end(text)}{margin}expr: {as_scalar(move.new)}")
