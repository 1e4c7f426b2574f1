"""Parses a column's type as its platform would, and tells whether another type is wider."""

import re

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from tidegate.code.sql.casts import casts_back_exactly
from tidegate.code.sql.dialects import Rules, rules_to_try
from tidegate.core.errors import BadInput

# A type goes into DDL as typed, and parsers pass over comments, `()` and words after a length.
_TYPE_TEXT = re.compile(r"(?!.*\( *(\)|\d+ +(?!char|byte)\w))[a-z][\w ,:()<>\[\]]*", re.IGNORECASE)
_PRECISION = re.compile(r"(\d+(,\d+)?)?")
_LENGTH = re.compile(r"(\d+( CHAR| BYTE)?|MAX)?", re.IGNORECASE)
_SIGNED_BITS = {
    "TINYINT": 8,
    "SMALLINT": 16,
    "MEDIUMINT": 24,
    "INT": 32,
    "BIGINT": 64,
    "INT128": 128,
}
_SNOWFLAKE_DIGITS = 38
_NOT_TYPES = ("USERDEFINED", "UNKNOWN", "NULL")
_ROOMIER = {("FLOAT", "DOUBLE"), ("DECIMAL", "BIGDECIMAL")}
_TEXT = ("CHAR", "NCHAR", "VARCHAR", "NVARCHAR", "TEXT")


def dialects_of(platform: str | None) -> tuple[Rules, ...]:
    """Return the platform's SQL dialect, or the likely ones if it is no engine that we know."""
    try:
        dialects = rules_to_try(platform)
    except BadInput:
        dialects = rules_to_try(None)
    # DuckDB discards the length of a VARCHAR, so it makes a poor first guess.
    return tuple(
        sorted(dialects, key=lambda rules: (rules.name != "postgres", rules.name == "duckdb"))
    )


def parse_type(text: str | None, rules: Rules) -> exp.DataType | None:
    """Parse text that is exactly one built-in type, or return None."""
    if not text or not _TYPE_TEXT.fullmatch(text.strip()) or text.count("(") != text.count(")"):
        return None
    try:
        # Only inside a cast is the parser strict.
        cast = parse_one(f"CAST(x AS {text})", dialect=rules.parser)
    except (SqlglotError, ValueError, RecursionError):
        return None
    if not isinstance(cast, exp.Cast) or cast.args.get("format") or cast.args.get("default"):
        return None
    return cast.to if all(map(_is_well_formed, cast.to.walk())) else None


def _is_well_formed(part: exp.Expr) -> bool:
    if isinstance(part, exp.Column):
        return False
    if not isinstance(part, exp.DataType):
        return True
    kind = _kind(part)
    if kind in (*_TEXT, "DECIMAL"):
        sizes = ",".join(
            f"{size.name} {size.text('expression')}".strip() for size in part.expressions
        )
        return bool((_PRECISION if kind == "DECIMAL" else _LENGTH).fullmatch(sizes))
    return kind not in _NOT_TYPES


def is_widening(old_type: str | None, new_type: str, platform: str | None = None) -> bool:
    """Whether the new type holds every old value exactly. False where that is not known."""
    for rules in dialects_of(platform):
        old, new = parse_type(old_type, rules), parse_type(new_type, rules)
        if old and new:
            return _holds(new, old, rules)
    return False


def _holds(new: exp.DataType, old: exp.DataType, rules: Rules) -> bool:
    old_kind, new_kind = _kind(old), _kind(new)
    if old_kind in _TEXT and new_kind in _TEXT[2:]:
        loses_unicode = old_kind.startswith("N") and not new_kind.startswith("N")
        return not loses_unicode and casts_back_exactly(_as_varchar(new), _as_varchar(old))
    if (old_kind, new_kind) in _ROOMIER:
        return not new.expressions
    old_range, new_range = _range(old, rules), _range(new, rules)
    if old_range and new_kind == "DECIMAL" and not new.expressions:
        return rules.family == "postgres"  # Elsewhere, a default precision applies.
    if old_range and new_range:
        return all(room >= needed for room, needed in zip(new_range, old_range, strict=True))
    return False


def _range(kind: exp.DataType, rules: Rules) -> tuple[int, int, int] | None:
    """How far an exact number's whole part goes below and above zero, and its decimal places."""
    name = _kind(kind)
    if bits := _SIGNED_BITS.get(name.removeprefix("U")):
        if rules.family == "snowflake":
            return 10**_SNOWFLAKE_DIGITS - 1, 10**_SNOWFLAKE_DIGITS - 1, 0
        half = 1 << (bits - 1)
        return (0, 2 * half - 1, 0) if name.startswith("U") else (half, half - 1, 0)
    sizes = [int(part.name) for part in kind.expressions if re.fullmatch(r"\d{1,4}", part.name)]
    if name not in ("DECIMAL", "BIGDECIMAL") or not sizes:
        return None
    places = sum(sizes[1:])
    largest = 10 ** max(sizes[0] - places, 0) - 1
    return largest, largest, places


def _as_varchar(kind: exp.DataType) -> exp.DataType:
    varying = kind.copy()
    varying.set("this", exp.DataType.Type.VARCHAR)
    return varying


def _kind(kind: exp.DataType) -> str:
    return str(getattr(kind.this, "name", ""))
