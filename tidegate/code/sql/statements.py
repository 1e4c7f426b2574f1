"""Resolves a whole statement, and tells statements that use a table from those that maintain it."""

import re

from sqlglot import exp

from tidegate.code.sql.analysis import Analysis
from tidegate.code.sql.expressions import QUERIES, WRITES, other_terms, term
from tidegate.code.sql.limits import TOO_DEEP, unreadable
from tidegate.code.sql.queries import resolve_query
from tidegate.code.sql.relations import digest, layout
from tidegate.code.sql.schemas import Tables
from tidegate.code.sql.scope import Scope
from tidegate.code.sql.script import SPACED_NAME, Statement
from tidegate.code.sql.sources import table_path
from tidegate.core.table_name import TableName

_UPKEEP = re.compile(
    r"(alter (?!(materialized )?view|proc|function|task|trigger)|drop |truncate |comment "
    r"|grant |revoke |vacuum |analyze |optimize |describe |desc |show |use |lock |refresh |rename "
    r"|exec(ute)? sp_rename |create (unique )?((non)?clustered )?index "
    r"|create (schema|database|sequence) )",
    re.I,
)
_DEFINITION = re.compile(
    rf"create (?:(?!on |for )\w+ ){{0,4}}?(table|view) (?:if not exists )?{SPACED_NAME}", re.I
)
_PRIVILEGES = re.compile(r"^(grant|revoke) .*? on ", re.I)
_QUERY_WORD = re.compile(r"(?<!on )\b(select|insert|update|delete|merge)\b", re.I)
_RESOLVED_WHOLE = (*QUERIES, *WRITES, exp.Pivot)


def is_upkeep(statement: Statement, catalog: Tables) -> bool:
    """Whether the statement defines or maintains tables without consuming this one."""
    if not (defines_table(statement, catalog) or _UPKEEP.match(statement.spaced(16) + " ")):
        return False
    code = " ".join(t.text for t in statement.tokens if "STRING" not in t.token_type.name)
    keyed = re.search(r"\breferences\b(.*)", code, re.I | re.S)
    if keyed and catalog.mention.search(keyed[1]) and not defines_table(statement, catalog):
        return False
    # T-SQL needs no semicolon before the next statement.
    return not _QUERY_WORD.search(_PRIVILEGES.sub("", code))


def created_by(statement: Statement) -> tuple[str, TableName] | None:
    """The kind ("table" or "view") and name of what a statement creates, parsed or not."""
    found = _DEFINITION.match(statement.spaced(16))
    return (found[1].lower(), TableName.parse(found[2])) if found else None


def defines_table(statement: Statement, catalog: Tables) -> bool:
    """Whether a statement creates the target."""
    created = created_by(statement)
    return created is not None and catalog.is_target(created[1])


def resolve(statement: Statement, catalog: Tables) -> Analysis:
    """Resolve every name in a statement to the tables and columns that it may mean."""
    analysis = Analysis(catalog, statement.rules, statement.script, resolve_query)
    resolve_into(analysis, statement)
    return analysis


def resolve_tree(query: exp.Expr, catalog: Tables) -> Analysis:
    """Resolve a query that is already parsed. One that is too deep raises RecursionError."""
    analysis = Analysis(catalog, catalog.rules, "", resolve_query)
    analysis.result = analysis.query(query, None, {})
    return analysis


def resolve_into(analysis: Analysis, statement: Statement) -> None:
    """Resolve a statement, and record what is found in an analysis that the caller made."""
    try:
        parts = _resolve(analysis, statement.tree) if statement.tree else statement.words
    except RecursionError:
        start = statement.tokens[0].start
        analysis.doubts.append(unreadable(start, TOO_DEEP))
    else:
        analysis.form = digest([*parts, *analysis.effects])


def _resolve(analysis: Analysis, tree: exp.Expr) -> list[str]:
    if isinstance(tree, _RESOLVED_WHOLE):
        return _result(analysis, tree, named=True)
    if not isinstance(tree, exp.Create) or tree.kind not in ("TABLE", "VIEW"):
        return [term(analysis, tree, Scope())]
    names = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
    table = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
    analysis.builds.append(str(table_path(table)))
    parts = [table.sql(), term(analysis, names, Scope())]
    if tree.expression:
        # A column list that is shorter than the select list leaves the other names showing.
        selected = tree.expression.selects if isinstance(tree.expression, exp.Query) else []
        covered = len(names) >= len(selected) > 0 and not any(s.is_star for s in selected)
        parts += _result(analysis, tree.expression, named=not covered)
    return parts + other_terms(analysis, tree, Scope(), "this", "expression")


def _result(analysis: Analysis, query: exp.Expr, *, named: bool) -> list[str]:
    relation = analysis.query(query, None, {})
    analysis.result = relation
    if named:
        analysis.outputs += relation.columns
    return [relation.rows, layout(relation.columns, named=named)]
