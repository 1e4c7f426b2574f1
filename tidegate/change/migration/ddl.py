"""The statements that alter a stored table, and the query that compares its columns."""

import re
from collections.abc import Sequence

from tidegate.change.migration.moves import Move, is_type
from tidegate.code.sql.dialects import Rules
from tidegate.core.errors import BadInput

MARK = "tidegate compatibility test"
CAUTIONS = {
    "expand": "Until the old columns go, whatever writes the table must fill both old and new.",
    "contract": "First move keys, indexes, defaults and NOT NULL from the old columns to the new.",
}
_UNKNOWN_TYPE = "<the type of the old column>"
_NO_EQUALITY = re.compile(r"json\b|xml|array|struct|map|geo|point|variant|object|super", re.I)


def additions(table: str, moves: Sequence[Move], rules: Rules) -> str:
    """The statements that add the new columns and fill them from the old."""
    add = "add" if rules.family in ("tsql", "oracle") else "add column"
    lines = []
    for move in moves:
        if move.new_type and not is_type(move.new_type):
            raise BadInput(f"{move.new_type[:80]!r} is not a type.", "Give one such as bigint.")
        kind = move.new_type or (move.old_type if is_type(move.old_type) else _UNKNOWN_TYPE)
        lines.append(f"alter table {table} {add} {rules.write(move.new)} {kind};\n")
    # SQL Server compiles a whole batch before the new column exists.
    batch = "GO\n" if rules.family == "tsql" else ""
    return "".join(lines) + batch + f"{backfill(table, moves, rules)};\n"


def backfill(table: str, moves: Sequence[Move], rules: Rules) -> str:
    """The UPDATE that fills the new columns where they are still empty."""
    values = ", ".join(f"{rules.write(move.new)} = {move.copy(rules)}" for move in moves)
    empty = " or ".join(
        f"({rules.write(move.new)} is null and {rules.write(move.old)} is not null)"
        for move in moves
    )
    return f"update {table} set {values} where {empty}"


def removals(table: str, names: Sequence[str], rules: Rules) -> str:
    """The statements that drop these columns."""
    return "".join(f"alter table {table} drop column {rules.write(name)};\n" for name in names)


def compatibility_test(table: str, moves: Sequence[Move], rules: Rules) -> str:
    """A query that returns a row if an old and a new column disagree.

    It gives only a count, so that no value of a sensitive column reaches a log.
    """
    differences = []
    for move in moves:
        old, new = rules.write(move.old), rules.write(move.new)
        if not _NO_EQUALITY.search(move.new_type or move.old_type):
            differences.append(f"{new} <> {move.copy(rules)}")
        differences += [f"({a} is null and {b} is not null)" for a, b in ((new, old), (old, new))]
    condition = "\n    or ".join(differences)
    return (
        f"-- {MARK}: returns a row if an old and a new column disagree.\n"
        f"select count(*) as differing_rows\nfrom {table}\nwhere {condition}\nhaving count(*) > 0\n"
    )
