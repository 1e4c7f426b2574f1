"""Resolves a whole statement against one version of the schema."""

import re

from sqlglot import exp

from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import Analysis
from tidegate.code.sql.expressions import QUERIES, WRITES, other_terms, term
from tidegate.code.sql.limits import TOO_DEEP
from tidegate.code.sql.queries import resolve_query
from tidegate.code.sql.relations import digest, layout
from tidegate.code.sql.scope import Scope
from tidegate.code.sql.script import Statement
from tidegate.code.sql.sources import table_path
from tidegate.code.sql.tables import Applied, KnownTables, written_parts

_UPKEEP = re.compile(
    r"(alter (?!(materialized )?view|proc|function|task|trigger)|drop |truncate |comment "
    r"|grant |revoke |vacuum |analyze |optimize |describe |desc |show |use |lock |refresh |rename "
    r"|exec(ute)? sp_rename |create (unique )?((non)?clustered )?index "
    r"|create (schema|database|sequence) )",
    re.I,
)
_NAME = r"((?:\S+ \. )*\S+)"
_DEFINITION = re.compile(
    rf"create (?:(?!on |for )\w+ ){{0,4}}?(?:table|view) (?:if not exists )?{_NAME}", re.I
)
_ALTERATION = re.compile(
    rf"alter table (?:if exists )?{_NAME} (?:rename|change|drop) (?:column )?(\S+)"
    r"|exec(?:ute)? sp_rename (\S+)\.(\S+)",
    re.I,
)
_PRIVILEGES = re.compile(r"^(grant|revoke) .*? on ", re.I)
_QUERY_WORD = re.compile(r"(?<!on )\b(select|insert|update|delete|merge)\b", re.I)
_RESOLVED_WHOLE = (*QUERIES, *WRITES, exp.Pivot)


def is_upkeep(statement: Statement, catalog: KnownTables) -> bool:
    """Whether the statement defines or maintains tables without consuming this one."""
    if not (defines_table(statement, catalog) or _UPKEEP.match(_opening(statement))):
        return False
    code = " ".join(t.text for t in statement.tokens if "STRING" not in t.token_type.name)
    keyed = re.search(r"\breferences\b(.*)", code, re.I | re.S)
    if keyed and catalog.mention.search(keyed[1]) and not defines_table(statement, catalog):
        return False
    # T-SQL needs no semicolon before the next statement.
    return not _QUERY_WORD.search(_PRIVILEGES.sub("", code))


def defines_table(statement: Statement, catalog: KnownTables) -> bool:
    defined = _DEFINITION.match(_opening(statement))
    return defined is not None and catalog.is_target(written_parts(defined[1]))


def makes_the_change(statement: Statement, catalog: KnownTables) -> bool:
    """Whether this is the ALTER TABLE of a migration that renames or drops a changed column."""
    altered = _ALTERATION.match(" ".join(statement.words))
    if altered is None:
        return False
    table, column = filter(None, altered.groups())
    return (
        catalog.is_target(written_parts(table))
        and column.strip('"`[]').lower() in catalog.old_names
    )


def _opening(statement: Statement) -> str:
    return " ".join(token.text for token in statement.tokens[:16]) + " "


def analyse(statement: Statement, catalog: KnownTables, applied: Applied) -> Analysis:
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
