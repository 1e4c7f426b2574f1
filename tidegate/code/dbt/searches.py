"""Recognises code that asks which tables there are, and tells whether it may find a given one."""

import re
from collections.abc import Iterable, Sequence

from sqlglot import exp

from tidegate.code.dbt.sandbox import UNKNOWN, UNSET
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.script import read_script
from tidegate.code.words import places_of, word_set

_CATALOG = re.compile(
    r"information_schema\W+(?:tables|views|columns)\b|\b__tables__|\bsqlite_(?:master|schema)\b"
    r"|\b(?:pg|svv|svv_all|svv_external|svv_redshift|duckdb)_(?:tables|views|columns|class)\b"
    r"|\b(?:sys|system|account_usage)\.(?:tables|views|objects|columns)\b"
    r"|\bshow\s+(?:terse\s+|all\s+)?(?:tables|views|objects)\b",
    re.I,
)
_SEARCHING_MACRO = re.compile(r"\b(?:get_relations_by_|get_tables_by_|list_relations)")
# One of these begins whatever the two patterns find, and is far quicker to look for.
_HINTS = word_set("""
    information_schema __tables__ sqlite_ pg_ svv_ duckdb_ sys. system. account_usage show
    get_relations_by_ get_tables_by_ list_relations
""")
_GRAPH = re.compile(r"graph(?<!\wgraph)\W+(?:get\W+)?(sources|nodes)\b")
_READS_A_VALUE = re.compile(
    r"""\b(?:ref\(|source\((?:[^,()]*,)?)\s*[^'"\s]|\b(?i:from|join)\s+{{-?\s*(?!ref\b|source\b|this\b)\w"""
)
_RUNS_A_QUERY = ("run_query", "load_result", "get_column_values", "get_query_results")
_COMPUTES_A_NAME = re.compile(
    r"""\b(?:ref\(|source\([^,()]*,)\s*[^'"\s]"""
    r"""|\b(?i:from|join)\s+[\w"`.-]+{{[^{}]*}}(?![\w"`]*\.)"""
)
_SHOWN_LIKE = re.compile(r"\blike\s+'([^']*)'", re.I)
_SHOWN_IN = re.compile(r"\b(?:in|from)\s+(?!database\b|account\b)(?:schema\s+)?([^\s;]+)", re.I)
_NAME_COLUMNS = word_set("table_name tablename relname viewname view_name table_id")
_SCHEMA_COLUMNS = word_set("table_schema schemaname schema_name nspname dataset_id")

Answer = bool | None
"""None where only the warehouse can tell."""


def may_search_tables(code: str) -> bool:
    """Whether a template or macro may take its tables' names from a query or from dbt's graph."""
    walks = "graph" in code and _GRAPH.search(code) and _READS_A_VALUE.search(code)
    queries = any(word in code for word in _RUNS_A_QUERY) and _COMPUTES_A_NAME.search(code)
    return bool(walks or queries) or asks_the_catalog(code)


def asks_the_catalog(code: str) -> bool:
    """Whether code names a list of the warehouse's tables, or a macro that searches one."""
    lowered = code.lower()
    hinted = (at for hint in _HINTS for at in places_of(hint, lowered))
    return any(_CATALOG.match(lowered, at) or _SEARCHING_MACRO.match(lowered, at) for at in hinted)


def walks_the_nodes(code: str, caller: str) -> bool:
    """Whether code walks `graph.nodes`, and it or its caller reads a table that it computes."""
    return "nodes" in _GRAPH.findall(code) and bool(_READS_A_VALUE.search(code + caller))


def search_in(query: str) -> int | None:
    """Where a query reads a list of the warehouse's tables, if it does."""
    found = _CATALOG.search(query)
    return found.start() if found else None


def fits(pattern: str, name: str) -> bool:
    """Whether a name may fit a LIKE pattern, in any case. A placeholder in it fits anything."""
    known = pattern.lower().replace(UNSET, "%").replace(UNKNOWN, "%").replace("\\", "")
    expression = re.sub("%+", ".*", re.escape(known)).replace("_", ".")
    return re.fullmatch(expression, name.lower()) is not None


class CatalogRow:
    """A table as the warehouse's catalog lists it. Its schema is empty if that is unknown."""

    def __init__(self, schema: str, name: str) -> None:
        self._schema = schema.lower()
        self._name = name.lower()

    def may_be_found_by(self, query: str, dialects: Sequence[Rules]) -> bool:
        """Whether a search of the catalog may return this row. One that cannot be read may."""
        if query.lstrip().lower().startswith("show"):
            return self._may_be_shown(query)
        statements = read_script(query, dialects, None)
        catalogs = [
            table
            for statement in statements
            if statement.tree
            for table in statement.tree.find_all(exp.Table)
            if _CATALOG.search(table.sql())
        ]
        if not catalogs or any(statement.failure for statement in statements):
            return True
        return any(self._may_be_selected(each, statements[0].rules) for each in catalogs)

    def _may_be_shown(self, command: str) -> bool:
        like, place = _SHOWN_LIKE.search(command), _SHOWN_IN.search(command)
        if like and not fits(like[1].replace("*", "%"), self._name):
            return False
        return not place or self._may_be_in(place[1].rpartition(".")[2].strip('"`'))

    def _may_be_in(self, schema: str) -> bool:
        return not self._schema or fits(schema, self._schema)

    def _may_be_selected(self, catalog: exp.Table, rules: Rules) -> bool:
        # BigQuery has a catalog in each dataset, and one for each region.
        path = ".".join(part.name for part in catalog.parts).lower()
        dataset = re.search(r"([^.]+)\.(?:information_schema|__tables__)", path)
        is_of_a_dataset = rules.family == "bigquery" and "region-" not in path
        if dataset and is_of_a_dataset and not self._may_be_in(dataset[1]):
            return False
        select = catalog.parent_select
        where = select.args.get("where") if select else None
        return where is None or self._passes(where.this) is not False

    def _passes(self, test: exp.Expr) -> Answer:
        test = test.unnest()
        if isinstance(test, exp.Not):
            return _negated(self._passes(test.this))
        if isinstance(test, exp.Or):
            return _any(map(self._passes, test.flatten()))
        if isinstance(test, exp.And):
            return _negated(_any(_negated(self._passes(each)) for each in test.flatten()))
        operands = test.expressions if isinstance(test, exp.In) else [test.args.get("expression")]
        value = self._value(test.this)
        if value is None or not operands:
            return None
        answer = _any(_compare(test, value, self._value(each)) for each in operands)
        is_negated = isinstance(test, exp.NEQ) or test.args.get("negate")
        return _negated(answer) if is_negated else answer

    def _value(self, node: object) -> str | None:
        if isinstance(node, exp.Lower | exp.Upper | exp.Paren):
            return self._value(node.this)
        if isinstance(node, exp.Literal | exp.RawString):
            return node.name
        column = node.name.lower() if isinstance(node, exp.Column) else ""
        if column in _SCHEMA_COLUMNS:
            return self._schema or None
        return self._name if column in _NAME_COLUMNS else None


def _compare(test: exp.Expr, value: str, operand: str | None) -> Answer:
    """Apply a test to two strings, in any case."""
    if operand is None or UNKNOWN in value.lower():
        return None
    is_like = isinstance(test, exp.Like | exp.ILike)
    is_equality = isinstance(test, exp.EQ | exp.NEQ | exp.In)
    if UNKNOWN in operand.lower():
        return False if (is_like or is_equality) and not fits(operand, value) else None
    if is_like:
        return fits(operand, value)
    if isinstance(test, exp.StartsWith):
        return value.lower().startswith(operand.lower())
    return value.lower() == operand.lower() if is_equality else None


def _negated(answer: Answer) -> Answer:
    return None if answer is None else not answer


def _any(answers: Iterable[Answer]) -> Answer:
    given = set(answers)
    if True in given:
        return True
    return None if None in given else False
