"""Finds the INSERTs that no longer fit a table whose columns are added to or moved."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from sqlglot import exp

from tidegate.checking.comparing.outcomes import DefinitionOutcome
from tidegate.checking.queries.shapes import Shape
from tidegate.code.ddl.schema import Parser
from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import start_of
from tidegate.code.sql.sources import target_of
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind

_INSERTS = re.compile(r"\binsert\b", re.I)
# These fill the columns that an INSERT leaves out at the end with their defaults.
_PADDING = ("postgres", "redshift")


def broken_inserts(
    outcome: DefinitionOutcome, texts: Mapping[Path, str], parse: Parser
) -> Iterator[tuple[Path, Problem]]:
    """The INSERTs in these texts that no longer fit the table of `outcome`."""
    key, before, after = outcome.definition.key, outcome.before, outcome.after
    if not (before and after):
        return
    name = Words([key[-1]])
    for location, text in texts.items():
        for statement in parse(text) if _INSERTS.search(text) and name.occur_in(text) else ():
            for insert in statement.tree.find_all(exp.Insert) if statement.tree else ():
                written = target_of(insert)
                if not (written and written.matches(key)):
                    continue
                pads = statement.rules.name in _PADDING
                if reason := _fault(insert, outcome.definition.table(), before, after, pads=pads):
                    yield (
                        location,
                        Problem.breaks(FindingKind.COLUMN, start_of(insert.this), reason),
                    )


def _fault(insert: exp.Insert, table: str, before: Shape, after: Shape, *, pads: bool) -> str:
    olds, news = ([each.key for each in shape.live] for shape in (before, after))
    if isinstance(insert.this, exp.Schema):
        filled = [each.name.lower() for each in insert.this.expressions]
    elif insert.args.get("by_name") or not set(olds) <= set(news):
        # The patchers judge the writers of a column that is renamed or dropped.
        return ""
    else:
        filled = news[: _width(insert.expression) or len(olds)]
        is_rewritten = len(filled) > len(olds) > 0
        is_short = len(filled) < len(news) and not pads
        if olds != news and not is_rewritten and (is_short or filled != olds[: len(filled)]):
            return f"This inserts by position, and the columns of {table} are added to or moved."
    required = {each.key for each in before.live if each.required} | set(filled)
    missing = [each.name for each in after.live if each.required and each.key not in required]
    return f"This leaves out {table}.{missing[0]}, which now needs a value." if missing else ""


def _width(rows: exp.Expr | None) -> int:
    """How many values a row has; 0 if the statement does not show it."""
    if isinstance(rows, exp.Values):
        return len(rows.expressions[0].expressions)
    return len(rows.selects) if isinstance(rows, exp.Query) and not rows.is_star else 0
