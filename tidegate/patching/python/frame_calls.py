"""Writes the calls after which a freshly loaded frame has the columns that it had before."""

import re
from collections.abc import Callable

from tidegate.code.edits import Splice, line_end
from tidegate.code.embedded.text import escaped
from tidegate.code.sql.dialects import rules_to_try

_SPARK_IMPORT = "from pyspark.sql import functions as spark_functions"
_FIRST_CODE = re.compile(
    r"""(?:\s|\#.*|[rRuU]?(\"\"\"|''')(?s:.*?)\1|from\ __future__\ (?:[^(\n]*\([^)]*\)|.*))*""",
    re.X,
)


def _writer(quote: str) -> Callable[[str], str]:
    return lambda text: quote + escaped(text, quote) + quote


def merging_calls(library: str | None, old: str, new: str, quote: str) -> str | None:
    """The calls that put `coalesce(new, old)` in the old column's place, and take `new` out."""
    literal = _writer(quote)
    was, now = literal(old), literal(new)
    match library:
        case "pandas":
            value = f"lambda df: df[{now}].fillna(df[{was}])"
            return f".assign(**{{{was}: {value}}}).drop(columns={now})"
        case "ibis":
            return f".mutate(**{{{was}: lambda t: t[{now}].coalesce(t[{was}])}}).drop({now})"
        case "spark":
            return f".withColumn({was}, spark_functions.coalesce({now}, {was})).drop({now})"
        case "duckdb" | "polars":
            was, now = map(rules_to_try("duckdb")[0].write, (old, new))
            star = f"* exclude ({now}) replace (coalesce({now}, {was}) as {was})"
            if library == "polars":
                return f".sql({literal(f'select {star} from self')})"
            return f".project({literal(star)})"
    return None


def imports_for(library: str | None, source: str) -> list[Splice]:
    """The import that the merging calls need, unless the module has it."""
    if library != "spark" or _SPARK_IMPORT in source:
        return []
    head = _FIRST_CODE.match(source)
    at = source.rfind("\n", 0, head.end() if head else 0) + 1
    return [Splice(at, at, _SPARK_IMPORT + line_end(source))]


def renaming_calls(library: str | None, back: dict[str, str], index: set[str], quote: str) -> str:
    """The calls that give columns their old names. `index` has those that label the rows."""
    literal = _writer(quote)

    def mapping(pairs: dict[str, str]) -> str:
        return "{" + ", ".join(f"{literal(a)}: {literal(b)}" for a, b in pairs.items()) + "}"

    if library == "pandas":
        columns = {new: old for new, old in back.items() if old not in index}
        labels = {new: old for new, old in back.items() if old in index}
        suffix = f".rename(columns={mapping(columns)})" if columns else ""
        return suffix + (f".rename_axis(index={mapping(labels)})" if labels else "")
    if library == "polars":
        return f".rename({mapping(back)})"
    if library == "ibis":
        return f".rename(**{mapping({old: new for new, old in back.items()})})"
    if library == "duckdb":
        write = rules_to_try("duckdb")[0].write
        pairs = ", ".join(f"{write(new)} as {write(old)}" for new, old in back.items())
        return f".project({literal(f'* rename ({pairs})')})"
    method = "withColumnRenamed" if library == "spark" else "with_column_renamed"
    return "".join(f".{method}({literal(new)}, {literal(old)})" for new, old in back.items())
