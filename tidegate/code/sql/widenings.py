"""Tells in what way a new type is wider than the old, and what an engine does differently then."""

from dataclasses import dataclass, replace
from enum import Enum

from sqlglot import exp

from tidegate.code.sql.casts import casts_back_exactly, digits_of, holds_every_number
from tidegate.code.sql.dialects import Rules, read_type

_Type = exp.DataType.Type
# An engine that we do not know may be one of them.
_DIVIDE_INTEGERS = ("", "postgres", "redshift", "sqlite", "teradata", "trino", "tsql")
_TIMESTAMPS = ("DATETIME", "DATETIME2", "TIMESTAMP", "TIMESTAMPNTZ")


class Way(Enum):
    """What the new type adds."""

    RANGE = "larger values"
    DECIMALS = "decimal places"
    FLOAT = "floating point"
    PRECISION = "a double's precision"
    TIME = "a time of day"
    TEXT = "any text"


@dataclass(frozen=True)
class Widening:
    """A change to a type that holds all the old values, and others."""

    way: Way
    old: exp.DataType
    new: exp.DataType
    rules: Rules

    @property
    def is_of_text(self) -> bool:
        return self.old.this in exp.DataType.TEXT_TYPES

    @property
    def changes_kind(self) -> bool:
        """Whether a program that fetches an old value gets one that is not equal to it."""
        return self.way in (Way.TIME, Way.TEXT)

    @property
    def prints_alike(self) -> bool:
        """Whether each old value gives the same text as before."""
        if self.way is Way.DECIMALS and self.new.expressions:
            return _places(self.old) == _places(self.new)
        if self.way in (Way.DECIMALS, Way.FLOAT):
            return self.rules.family in ("postgres", "snowflake", "bigquery")
        return self.way in (Way.RANGE, Way.TEXT)

    @property
    def ends_integer_division(self) -> bool:
        """Whether `/` dropped the remainder, and no longer does."""
        was_whole = is_integer(self.old) and self.rules.family in _DIVIDE_INTEGERS
        return was_whole and not is_integer(self.new)

    def summed(self) -> "Widening | None":
        """The same for the column's sum; None if that keeps its type and its look."""
        old, new = (_type_of_sum(each, self.rules) for each in (self.old, self.new))
        if old == new:
            return None if self.prints_alike or self.way is Way.PRECISION else self
        return widening(old, new, self.rules) or replace(self, old=old, new=new)

    def fits(self, kind: exp.DataType) -> bool:
        """Whether a column or a cast of this type holds all the new values."""
        wider = widening(self.new, kind, self.rules)
        if wider and wider.way is Way.DECIMALS and kind.expressions:
            return holds_every_number(self.new, kind)
        return kind == self.new or bool(wider and not wider.changes_kind)


def widening(old: exp.DataType | None, new: exp.DataType | None, rules: Rules) -> Widening | None:
    """How `new` is wider than `old`; None if it is not, or if either is unknown."""
    way = _way(old, new, rules) if old and new and old != new else None
    return Widening(way, old, new, rules) if way and old and new else None


def widening_of(old: str | None, new: str | None, rules: Rules) -> Widening | None:
    """The same for the types' names."""
    return widening(read_type(old, rules), read_type(new, rules), rules)


def is_integer(kind: exp.DataType | None) -> bool:
    return kind is not None and kind.this in exp.DataType.INTEGER_TYPES


def _way(old: exp.DataType, new: exp.DataType, rules: Rules) -> Way | None:
    if casts_back_exactly(new, old) or (is_integer(old) and new.this is _Type.INT128):
        return Way.RANGE
    if new.this is _Type.DECIMAL and digits_of(old):
        if not new.expressions:  # elsewhere a default precision applies
            is_roomy = rules.family == "postgres" or is_integer(old)
            return Way.DECIMALS if is_roomy else None
        # The engine has converted the stored values, so fewer whole digits lost none of them.
        return Way.DECIMALS if is_integer(old) or _places(new) > _places(old) else None
    if new.this is _Type.DOUBLE:
        if old.this is _Type.FLOAT:
            return Way.PRECISION
        return Way.FLOAT if holds_every_number(old, new) else None
    if old.this is _Type.DATE and new.this.name in _TIMESTAMPS:
        return Way.TIME
    return Way.TEXT if is_integer(old) and new.this in (_Type.VARCHAR, _Type.TEXT) else None


def _places(kind: exp.DataType) -> int:
    return (digits_of(kind) or (0, 0))[1]


def _type_of_sum(kind: exp.DataType, rules: Rules) -> exp.DataType:
    is_decimal, name = kind.this is _Type.DECIMAL, ""
    if rules.family == "postgres":
        is_large = is_decimal or kind.this is _Type.BIGINT
        name = "numeric" if is_large else "bigint" if is_integer(kind) else ""
    elif is_decimal:
        name = f"decimal(38, {_places(kind)})" if kind.expressions else ""
    elif rules.family == "duckdb":
        name = "hugeint" if is_integer(kind) else "double"
    elif is_integer(kind) and rules.family != "tsql":
        name = "bigint"
    return read_type(name, rules) or kind
