"""Tells whether a use of a column still works once the column has another type."""

from collections.abc import Callable, Iterable
from functools import cache

from sqlglot import exp

from tidegate.code.sql.dialects import Rules, read_type, rules_to_try
from tidegate.core.changes import Retype
from tidegate.core.findings import Certainty

_NUMBER, _TEXT, _TIME, _BOOLEAN = "number", "text", "time", "boolean"
_FAMILIES = {
    **dict.fromkeys(exp.DataType.NUMERIC_TYPES, _NUMBER),
    **dict.fromkeys(exp.DataType.TEXT_TYPES, _TEXT),
    **dict.fromkeys(exp.DataType.TEMPORAL_TYPES, _TIME),
    exp.DataType.Type.BOOLEAN: _BOOLEAN,
}
# These convert a value to the type that its use needs, and fail only on one that does not fit.
_CONVERTING = ("databricks", "mysql", "redshift", "snowflake", "sqlite", "tsql")
# These do not even read a string literal as a number, or put a number into a string.
_STRICTEST = ("bigquery", "trino")
# These give one of the values of their first argument, and so have its type.
_KEEP_THE_TYPE = (
    *(exp.Min, exp.Max, exp.AnyValue, exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue),
    *(exp.Window, exp.Filter, exp.IgnoreNulls, exp.Paren),
)
_TAKES_ANY = (
    *(exp.Alias, exp.Select, exp.Group, exp.Ordered, exp.Window, exp.Tuple, exp.Star, exp.Is),
    *(exp.Cast, exp.Count, exp.Min, exp.Max, exp.AnyValue, exp.ArrayAgg, exp.ApproxDistinct),
    *(exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.Rollup, exp.Cube, exp.PropertyEQ),
)
_NEEDS: dict[tuple[type[exp.Expr], ...], set[str]] = {
    (exp.Sum, exp.Avg, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, exp.Round): {_NUMBER},
    (exp.Floor, exp.Ceil, exp.Pow, exp.Sqrt, exp.Stddev, exp.SafeDivide, exp.IntDiv): {_NUMBER},
    (exp.Add, exp.Sub): {_NUMBER, _TIME},
    (exp.Like, exp.ILike, exp.RegexpLike, exp.Lower, exp.Upper, exp.Trim, exp.Length): {_TEXT},
    (exp.Where, exp.And, exp.Or, exp.Not): {_BOOLEAN},
}
_FIRST_NEEDS: dict[tuple[type[exp.Expr], ...], set[str]] = {
    (exp.Substring, exp.Left, exp.Right, exp.Replace, exp.Split, exp.SplitPart): {_TEXT},
    (exp.DateTrunc, exp.TimestampTrunc, exp.DateAdd, exp.DateSub, exp.DateDiff): {_TIME},
    (exp.Year, exp.Month, exp.Day): {_TIME},
    (exp.If,): {_BOOLEAN},
}
EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
COMPARISONS = (*EQUALITIES, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
CHOICES = (exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least)
_NEEDS_ALIKE = (*COMPARISONS, *CHOICES)


def typed_by(node: exp.Expr) -> exp.Expr | None:
    """The argument whose type an expression has, as MAX has that of its column."""
    is_same = isinstance(node, _KEEP_THE_TYPE) and not node.expressions
    return node.this if is_same and not isinstance(node.this, exp.Identifier) else None


def fails_somewhere(change: Retype) -> bool:
    """Whether a use may fail: both types are known, and are of different families."""
    old, new = family_of(change.old_type or ""), family_of(change.new_type)
    return bool(old and new) and old != new


def judge_use(
    use: exp.Expr, old: str, new: str, rules: Rules, type_of: Callable[[exp.Expr], str]
) -> Certainty:
    """Whether an expression fails, or only changes, when its type goes from `old` to `new`."""
    while use.parent and (isinstance(use.parent, exp.Distinct) or typed_by(use.parent) is use):
        use = use.parent
    holder = use.parent
    is_joined = isinstance(holder, exp.DPipe | exp.Concat)
    if (
        not holder
        or isinstance(holder, _TAKES_ANY)
        or (is_joined and rules.family not in _STRICTEST)
    ):
        return Certainty.CHANGES
    if not isinstance(holder, _NEEDS_ALIKE):
        return _judge(old, new, {_TEXT} if is_joined else _needed(use, holder), rules)
    others = [each for each in holder.iter_expressions() if each is not use]
    if literal := next((each for each in others if isinstance(each, exp.Literal)), None):
        found = _judge(old, new, _fitting(literal, rules), rules)
    else:
        found = judge_pairing(old, new, map(type_of, others), rules)
    is_converted = rules.family in ("duckdb", "") and isinstance(holder, EQUALITIES)
    return Certainty.UNKNOWN if is_converted and found is Certainty.BREAKS else found


def judge_pairing(old: str, new: str, partners: Iterable[str], rules: Rules) -> Certainty:
    """The same for a column that is compared with, or stacked on, values of these types."""
    types = set(filter(None, partners))
    are_times = {family_of(each) for each in (old, new, *types)} == {_TIME}
    if are_times and rules.family == "bigquery" and types - {new}:
        return Certainty.UNKNOWN  # it mixes only some of its types for dates and times
    return _judge(old, new, set(filter(None, map(family_of, types))), rules)


def _judge(old: str, new: str, needed: set[str], rules: Rules) -> Certainty:
    """A cast on a column of an unknown type mostly states that type, so it raises no doubt."""
    was, now = family_of(old), family_of(new)
    if not now or now == was or now in needed:
        return Certainty.CHANGES
    if needed and rules.family not in _CONVERTING:
        return Certainty.BREAKS
    return Certainty.UNKNOWN if was else Certainty.CHANGES


def _needed(use: exp.Expr, holder: exp.Expr) -> set[str]:
    """The families that a function or an operator takes here; none if we cannot tell."""
    if isinstance(holder, exp.Extract):
        return {_TIME}
    is_first = use.arg_key == "this" and not (holder.parent and _is_simple_case(holder.parent))
    table = _NEEDS | _FIRST_NEEDS if is_first else _NEEDS
    return next((needs for kinds, needs in table.items() if isinstance(holder, kinds)), set())


def _is_simple_case(node: exp.Expr) -> bool:
    return isinstance(node, exp.Case) and node.this is not None


def _fitting(literal: exp.Literal, rules: Rules) -> set[str]:
    """The families with which a literal can be compared."""
    if not literal.is_string:
        return {_NUMBER}
    if literal.name[:1].isdigit() and ("-" in literal.name or ":" in literal.name):
        return {_TEXT, _TIME}
    is_number = literal.name.lstrip("-").replace(".", "", 1).isdigit()
    return {_TEXT, _NUMBER} if is_number and rules.family not in _STRICTEST else {_TEXT}


@cache
def family_of(name: str) -> str:
    """What kind of values a type holds; empty if it is no type that we know."""
    parsed = read_type(name, rules_to_try("snowflake")[0])
    if parsed is None or parsed.is_type(exp.DataType.Type.UNKNOWN, exp.DataType.Type.USERDEFINED):
        return ""
    return _FAMILIES.get(parsed.this, str(parsed.this))
