"""Judges one operator or function whose operand has become wider: can it notice?"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from sqlglot import exp

from tidegate.code.sql.casts import CASTS, casts_alike, type_cast_to
from tidegate.code.sql.retypes import CHOICES, COMPARISONS, EQUALITIES, typed_by
from tidegate.code.sql.widenings import Way, Widening, is_integer

TypeOf = Callable[[exp.Expr], exp.DataType | None]
"""Gives an expression's type after the change, if that is plain to see."""

_WRAPS = (exp.RespectNulls, exp.Any, exp.All, exp.First, exp.Last, exp.ArgMax, exp.ArgMin)
_SORTS = (exp.Min, exp.Max, exp.Ordered)
_GROUPS = (exp.Group, exp.Window, exp.Rollup, exp.Cube, exp.GroupingSets, exp.ApproxDistinct)
_PRINTS = (exp.DPipe, exp.Concat, exp.ConcatWs, exp.GroupConcat, exp.MD5, exp.Like, exp.ILike)
_KEEPS_TEXT = (exp.Lower, exp.Upper, exp.Trim, exp.Initcap, exp.Replace, exp.DPipe, exp.Concat)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.IntDiv)
_KEEPS_A_NUMBER = (exp.Neg, exp.Abs, exp.Round, exp.Floor, exp.Ceil)
_MEASURES = (
    *(exp.Avg, exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop),
    *(exp.Median, exp.Corr, exp.Sqrt, exp.Pow, exp.Ln, exp.Log, exp.Exp, exp.Sign, exp.SafeDivide),
)
_IGNORES_RANGE = (exp.ToChar, exp.BitwiseAnd, exp.BitwiseOr, exp.ArrayAgg, exp.If, exp.JSONKeyValue)
_DATE_PARTS = (exp.Year, exp.Quarter, exp.Month, exp.Week, exp.Day, exp.DayOfWeek, exp.DayOfYear)
_PARTS_OF_A_DAY = re.compile("hour|minute|second|epoch", re.I)
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d*")
GROUPS_BY_TIME = "rows of one day no longer fall together; cast it to a date if the day is meant"
MEETS_TEXT = "this pairs text with a value that may be a number; cast that value to text"


@dataclass(frozen=True)
class Verdict:
    """What becomes of a wider operand. With nothing set, the result is as it was."""

    result: Widening | None = None
    """How the result is wider in turn."""
    reason: str = ""
    """Why the use can notice, and what a person can do."""
    to_text: tuple[exp.Expr, ...] = ()
    """Integers that it is compared with. As text they give the old answers, and lose nothing."""
    as_text: tuple[exp.Expr, ...] = ()
    """Such integers that are written as text already."""


def judge(use: exp.Expr, holder: exp.Expr, wider: Widening, type_of: TypeOf) -> Verdict:
    """Whether `holder` can notice that its operand `use` is wider."""
    is_first = use.arg_key == "this"
    others = [each for each in holder.iter_expressions() if each is not use]
    if isinstance(holder, exp.Count | exp.Is | exp.Exists):
        return Verdict()
    is_picked = typed_by(holder) is use or (isinstance(holder, _WRAPS) and is_first)
    if is_picked and not isinstance(holder, _SORTS):
        return Verdict(wider)
    if isinstance(holder, (*_GROUPS, exp.Distinct)):
        result = wider if isinstance(holder.parent, exp.AggFunc) else None
        return Verdict(reason=GROUPS_BY_TIME) if wider.way is Way.TIME else Verdict(result)
    if isinstance(holder, _SORTS):
        if wider.way is Way.TEXT:
            return Verdict(reason="text sorts '10' before '9', and no number holds all text")
        return Verdict(None if isinstance(holder, exp.Ordered) else wider)
    if isinstance(holder, CASTS) and is_first and (kind := type_cast_to(holder, wider.rules)):
        return _cast(kind, wider)
    if isinstance(holder, CHOICES) or use.arg_key in ("true", "false", "default"):
        return Verdict(reason=MEETS_TEXT) if wider.way is Way.TEXT else Verdict(wider)
    if isinstance(holder, (*COMPARISONS, exp.Case)):
        if isinstance(holder, exp.Case):
            others = [each.this for each in holder.args["ifs"]]
        return _comparison(use, holder, others, wider, type_of)
    return _call(use, holder, others, wider, type_of)


def _call(
    use: exp.Expr, holder: exp.Expr, others: list[exp.Expr], wider: Widening, type_of: TypeOf
) -> Verdict:
    if wider.is_of_text:
        return Verdict(wider if isinstance(holder, _KEEPS_TEXT) else None)
    if isinstance(holder, _PRINTS):
        return _printed(wider)
    if wider.way is Way.TEXT:
        return Verdict(reason="this needs a number, and a cast would fail on other text")
    if wider.way is Way.TIME:
        return _of_time(holder, others, wider)
    return _of_number(use, holder, others, wider, type_of)


def _printed(wider: Widening) -> Verdict:
    if wider.prints_alike:
        return Verdict()
    reason = "the old values give other text now, which alters keys and hashes made from it"
    return Verdict(reason=f"{reason}; a cast back would cut off {wider.way.value}")


def _cast(kind: exp.DataType, wider: Widening) -> Verdict:
    if kind.this in exp.DataType.TEXT_TYPES and not wider.is_of_text:
        return _printed(wider)
    if wider.changes_kind:
        if casts_alike(wider.old, wider.new, kind):
            return Verdict()
        return Verdict(reason="this cast may give other values than it did")
    # A cast that could not hold the old values either is there to cut them.
    held_all = Widening(wider.way, wider.old, wider.old, wider.rules).fits(kind)
    if held_all and not wider.fits(kind) and kind.this is not exp.DataType.Type.DOUBLE:
        new = wider.new.sql(wider.rules.parser).lower()
        return Verdict(reason=f"this cast cuts off the new values, or fails; cast to {new} instead")
    return Verdict()


def _comparison(
    use: exp.Expr, holder: exp.Expr, others: list[exp.Expr], wider: Widening, type_of: TypeOf
) -> Verdict:
    if wider.way is Way.TEXT:
        if not isinstance(holder, (*EQUALITIES, exp.Case)):
            return Verdict(reason="text compares '10' as less than '9', and a cast may fail")
        return _equality_of_text(others, type_of)
    if wider.way is Way.TIME:
        from_midnight = (exp.GTE, exp.LT) if use.arg_key == "this" else (exp.LTE, exp.GT)
        mixes = wider.rules.family != "bigquery" or all(each.is_string for each in others)
        if isinstance(holder, from_midnight) and mixes:
            return Verdict()
        reason = "a time after midnight compares differently from its day"
        return Verdict(reason=f"{reason}; cast it to a date here if the day is meant")
    if wider.way is Way.PRECISION and not all(each.is_int for each in others):
        return Verdict(reason="an old 0.1 is now 0.10000000149, and compares differently")
    kinds = (type_of(each) for each in others if not each.is_string)
    has_text = any(kind and kind.this in exp.DataType.TEXT_TYPES for kind in kinds)
    return _printed(wider) if has_text else Verdict()


def _equality_of_text(others: list[exp.Expr], type_of: TypeOf) -> Verdict:
    to_text: list[exp.Expr] = []
    as_text: list[exp.Expr] = []
    for other in others:
        kind = type_of(other)
        is_text = kind is not None and kind.this in exp.DataType.TEXT_TYPES
        if isinstance(other, exp.Literal):
            if not _PLAIN_INTEGER.fullmatch(other.name):
                return Verdict(reason=f"{other.sql()} is not how the old numbers read as text")
            (as_text if other.is_string else to_text).append(other)
        elif isinstance(other, exp.Column) and is_integer(kind):
            to_text.append(other)
        elif not is_text:
            return Verdict(reason=MEETS_TEXT)
        elif isinstance(other, exp.Cast) and is_integer(type_of(other.this)):
            as_text += [] if other.to.expressions else [other]
    return Verdict(to_text=tuple(to_text), as_text=tuple(as_text))


def _of_time(holder: exp.Expr, others: list[exp.Expr], wider: Widening) -> Verdict:
    unit = holder.name if isinstance(holder, exp.Extract) else holder.text("unit")
    takes_part = isinstance(holder, (*_DATE_PARTS, exp.Extract))
    # Elsewhere the result has its argument's type.
    cuts = isinstance(holder, exp.DateTrunc | exp.TimestampTrunc)
    cuts = cuts and wider.rules.family in ("postgres", "duckdb", "redshift", "databricks")
    if (takes_part or cuts) and not _PARTS_OF_A_DAY.search(unit):
        return Verdict()
    if isinstance(holder, exp.Add | exp.Sub) and isinstance(others[0], exp.Interval):
        return Verdict(wider)
    reason = "this may treat a timestamp differently from a date"
    return Verdict(reason=f"{reason}; cast it to a date here if the day is meant")


def _of_number(
    use: exp.Expr, holder: exp.Expr, others: list[exp.Expr], wider: Widening, type_of: TypeOf
) -> Verdict:
    family, is_range = wider.rules.family, wider.way is Way.RANGE
    if isinstance(holder, exp.Sum):
        return Verdict(wider.summed())
    needs_exact = isinstance(holder, exp.Mod) or (isinstance(holder, exp.Round) and others)
    if needs_exact and wider.way is Way.FLOAT and family in ("postgres", ""):
        return Verdict(reason="PostgreSQL has this only for exact numbers; cast it to numeric")
    if isinstance(holder, _ARITHMETIC):
        return _arithmetic(holder, type_of(others[0]), wider)
    if isinstance(holder, exp.Avg) and wider.ends_integer_division and family != "postgres":
        return Verdict(reason="the average of integers dropped its fraction, and now keeps it")
    if isinstance(holder, _MEASURES):
        return Verdict()
    if isinstance(holder, _KEEPS_A_NUMBER) and use.arg_key == "this":
        return Verdict(wider)
    if is_range and isinstance(holder, _IGNORES_RANGE):
        return Verdict()
    if "hash" in (holder.name if isinstance(holder, exp.Anonymous) else holder.key).lower():
        return Verdict(reason="a hash depends on the type, so keys made here may all change")
    return Verdict(reason="this may not take the new type, or may give another result for it")


def _arithmetic(holder: exp.Expr, other: exp.DataType | None, wider: Widening) -> Verdict:
    if (
        other
        and other.this in exp.DataType.TEMPORAL_TYPES
        and isinstance(holder, exp.Add | exp.Sub)
    ):
        return Verdict(reason="only a plain integer counts days; multiply it by an interval")
    if other and other.this in exp.DataType.REAL_TYPES and is_integer(wider.old):
        return Verdict()
    is_division = isinstance(holder, exp.Div)
    if (is_division and wider.ends_integer_division) or (
        isinstance(holder, exp.IntDiv) and wider.way is not Way.RANGE
    ):
        whole = "div(a, b)" if wider.rules.family == "postgres" else "a truncated quotient"
        whole = "trunc(a / b)" if wider.way is Way.FLOAT else whole
        reason = "this was an integer division, and now keeps the fraction"
        return Verdict(reason=f"{reason}; {whole} gives the old result, and cannot overflow")
    return Verdict(None if is_division and wider.rules.family == "duckdb" else wider)
