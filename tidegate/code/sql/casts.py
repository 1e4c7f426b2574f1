"""Reads types, and tells when a cast from one to another keeps every value."""

from sqlglot import exp
from sqlglot.errors import SqlglotError

from tidegate.code.sql.dialects import Rules

_INTEGER_DIGITS = {"TINYINT": 3, "SMALLINT": 5, "MEDIUMINT": 7, "INT": 10, "BIGINT": 19}
_VARYING_TEXT = ("VARCHAR", "TEXT")


def read_type(text: str | None, rules: Rules) -> exp.DataType | None:
    """Parse a type. None if there is no text, or the dialect has no such type."""
    if not text:
        return None
    try:
        return exp.DataType.build(text, dialect=rules.parser)
    except (SqlglotError, ValueError):
        return None


def type_name(kind: exp.Expr | None) -> str:
    """A type in one spelling, whatever the dialect."""
    return kind.sql(comments=False).lower() if kind else ""


def casts_back_exactly(old: exp.DataType | None, new: exp.DataType | None) -> bool:
    """Whether `new` is `old` with a smaller range.

    A wider type can hold values that the cast would cut, and a coarser one (fewer decimals, a
    date for a timestamp) has already lost what the cast would have to restore.
    """
    if old is None or new is None:
        return False
    old_kind, new_kind = old.this.name, new.this.name
    old_size, new_size = _parameters(old), _parameters(new)
    if old_kind in _INTEGER_DIGITS and new_kind in _INTEGER_DIGITS:
        return _INTEGER_DIGITS[new_kind] <= _INTEGER_DIGITS[old_kind]
    if old_kind in _VARYING_TEXT and new_kind in _VARYING_TEXT:
        return not old_size or (bool(new_size) and new_size <= old_size)
    if old_kind == "DECIMAL" and new_kind == "DECIMAL" and old_size and new_size:
        return new_size[0] <= old_size[0] and sum(new_size[1:]) == sum(old_size[1:])
    return False


def _parameters(kind: exp.DataType) -> list[int]:
    return [int(part.name) for part in kind.expressions if part.name.isdecimal()]
