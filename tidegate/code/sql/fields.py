"""Uses of a struct column whose nested fields change."""

from collections.abc import Sequence

from sqlglot import exp

from tidegate.code.sql.analysis import Reference
from tidegate.code.sql.relations import ColumnChange


def dotted_parts(node: exp.Expr) -> list[exp.Expr] | None:
    """The names in PostgreSQL's `(a).b`, or in a path too long to parse as one column."""
    fields: list[exp.Expr] = []
    while isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        fields.insert(0, node.expression)
        node = node.this
        while isinstance(node, exp.Paren):
            node = node.this
    if fields and isinstance(node, exp.Column) and not node.is_star:
        return [*node.parts, *fields]
    return None


def follow_fields(
    reference: Reference, struct: ColumnChange, written: Sequence[exp.Expr], *, is_applied: bool
) -> None:
    """Give a renamed field one name on both sides of the change: its new one."""
    fields = reference.fields
    for path, new_name in struct.field_names.items():
        if fields[: len(path)] != path:
            continue
        if is_applied:
            reference.match = reference.match._replace(stale=True)
        else:
            reference.renamed_field = (written[len(path) - 1], new_name)
            fields = reference.fields = (*path[:-1], new_name.lower(), *fields[len(path) :])
    reference.is_shielded = not any(
        path[: len(fields)] == fields[: len(path)] for path in struct.fields
    )


def whole_struct(references: Sequence[Reference]) -> ColumnChange | None:
    """The change that a projection passes on, given the references in it."""
    column = references[0].column if len(references) == 1 and not references[0].fields else None
    return column.struct if column else None
