"""Tells when a cast gives the same values before and after a change of type."""

from sqlglot import exp

from tidegate.code.sql.dialects import Rules, read_type

_INTEGER_DIGITS = {"TINYINT": 3, "SMALLINT": 5, "MEDIUMINT": 7, "INT": 10, "BIGINT": 19}
_VARYING_TEXT = ("VARCHAR", "TEXT")
_FRACTIONAL = ("DECIMAL", "BIGDECIMAL", "FLOAT", "DOUBLE")
_DIGITS_OF_A_DOUBLE = 15
_CONVERSIONS: dict[type[exp.Expr], str] = {
    exp.Date: "date",
    exp.TsOrDsToDate: "date",
    exp.Timestamp: "timestamp",
    exp.TsOrDsToDatetime: "datetime",
}
CASTS: tuple[type[exp.Expr], ...] = (exp.Cast, *_CONVERSIONS)
"""The nodes that may do nothing but give their operand another type."""


def type_cast_to(node: exp.Expr, rules: Rules) -> exp.DataType | None:
    """The type that a plain cast, or a call such as `date(a)`, gives. None if it has a format."""
    given = {key for key, value in node.args.items() if value} - {"this", "to"}
    if given - {"safe", "requires_string", "with_tz"}:
        return None
    if isinstance(node, exp.Cast):
        return node.to
    return read_type(_CONVERSIONS.get(type(node)), rules)


def casts_alike(old: exp.DataType | None, new: exp.DataType | None, cast: exp.DataType) -> bool:
    """Whether a cast gives each value what it gave before its type went from `old` to `new`."""
    if new is not None and _is_same(new, cast):
        return True
    if old is None or new is None:
        return False
    if _is_same(old, cast) or casts_back_exactly(old, new) or casts_back_exactly(new, old):
        return True  # the last two change only the range, so a value even prints the same
    if old.this.name in _INTEGER_DIGITS and new.this.name in _VARYING_TEXT:
        return cast.this.name in (*_INTEGER_DIGITS, *_FRACTIONAL)
    return holds_every_number(old, new) and cast.this.name in _FRACTIONAL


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


def _is_same(one: exp.DataType, other: exp.DataType) -> bool:
    both_text = one.this.name in _VARYING_TEXT and other.this.name in _VARYING_TEXT
    return one == other or (both_text and _parameters(one) == _parameters(other))


def holds_every_number(old: exp.DataType, new: exp.DataType) -> bool:
    """Whether `new` holds each number of the type `old` exactly."""
    was, now = digits_of(old), digits_of(new)
    if was and new.this.name == "DOUBLE":
        return was[0] <= _DIGITS_OF_A_DOUBLE and not was[1]
    return bool(was and now and was[0] <= now[0] and was[1] <= now[1])


def digits_of(kind: exp.DataType) -> tuple[int, int] | None:
    """How many digits an exact number has before and after its point."""
    if kind.this.name in _INTEGER_DIGITS:
        return _INTEGER_DIGITS[kind.this.name], 0
    if kind.this.name == "DECIMAL" and (size := _parameters(kind)):
        return size[0] - sum(size[1:]), sum(size[1:])
    return None


def _parameters(kind: exp.DataType) -> list[int]:
    return [int(part.name) for part in kind.expressions if part.name.isdecimal()]
