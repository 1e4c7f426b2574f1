"""Resolves a whole statement against one version of the schema."""

import re

from sqlglot import exp

from tidegate.patching.sql.analysis import Analysis
from tidegate.patching.sql.catalog import Applied, Catalog, name_parts
from tidegate.patching.sql.expressions import QUERIES, other_terms, term
from tidegate.patching.sql.outcome import Problem
from tidegate.patching.sql.queries import resolve_query
from tidegate.patching.sql.relations import digest, layout
from tidegate.patching.sql.scope import Scope
from tidegate.patching.sql.script import TOO_DEEP, Statement
from tidegate.patching.sql.sources import table_path

_UPKEEP = re.compile(
    r"(alter (?!(materialized )?view|proc|function|task)|drop |truncate |comment |grant |revoke "
    r"|vacuum |analyze |optimize |describe |desc |show |use |lock |refresh |rename "
    r"|create (unique )?((non)?clustered )?index |create (schema|database|sequence) )",
    re.I,
)
_DEFINITION = re.compile(r"create (?:\w+ ){0,4}?table (?:if not exists )?((?:\S+ \. )*\S+)", re.I)
_RESOLVED_WHOLE = (*QUERIES, exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Pivot)


def is_upkeep(statement: Statement, catalog: Catalog) -> bool:
    """Whether the statement defines or maintains tables without consuming this one."""
    opening = " ".join(token.text for token in statement.tokens[:16]) + " "
    defined = _DEFINITION.match(opening)
    if not defined and not _UPKEEP.match(opening):
        return False
    words = " ".join(statement.words)
    if defined:
        is_ours = catalog.is_target(name_parts(defined[1]))
        return is_ours and not re.search(r"\bselect\b", words, re.I)
    keyed = re.search(r"\breferences\b(.*)", words, re.I | re.S)
    return not (keyed and catalog.mention.search(keyed[1]))


def analyse(statement: Statement, catalog: Catalog, applied: Applied) -> Analysis:
    analysis = Analysis(catalog, statement.rules, applied, statement.script, resolve_query)
    try:
        parts = _resolve(analysis, statement.tree) if statement.tree else statement.words
    except RecursionError:
        analysis.doubts.append(Problem(statement.tokens[0].start, TOO_DEEP))
    else:
        analysis.form = digest([*parts, *analysis.effects])
    return analysis


def _resolve(analysis: Analysis, tree: exp.Expr) -> list[str]:
    if isinstance(tree, _RESOLVED_WHOLE):
        return _result(analysis, tree, named=True)
    if not isinstance(tree, exp.Create) or tree.kind not in ("TABLE", "VIEW"):
        return [term(analysis, tree, Scope())]
    names = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
    table = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
    analysis.builds.append(".".join(table_path(table)))
    parts = [table.sql(), term(analysis, names, Scope())]
    if tree.expression:
        # A column list that is shorter than the select list leaves the other names showing.
        selected = tree.expression.selects if isinstance(tree.expression, exp.Query) else []
        covered = len(names) >= len(selected) > 0 and not any(s.is_star for s in selected)
        parts += _result(analysis, tree.expression, named=not covered)
    return parts + other_terms(analysis, tree, Scope(), "this", "expression")


def _result(analysis: Analysis, query: exp.Expr, *, named: bool) -> list[str]:
    relation = analysis.query(query, None, {})
    analysis.result = relation.columns
    if named:
        analysis.outputs += relation.columns
    return [relation.rows, layout(relation.columns, named=named)]
