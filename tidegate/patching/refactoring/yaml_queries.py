"""Finds the queries in dbt's YAML that may read any table: hooks, and snapshots."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.yaml_nodes import InvalidYaml, Node, compose, descendants, span_of, text_of
from tidegate.code.dbt.yaml_uses import PROSE
from tidegate.code.words import Words, words_in
from tidegate.patching.dbt.changed_model import USES_OWN_TABLE
from tidegate.patching.patcher import FileResult
from tidegate.patching.refactoring.own_sql import calls_tables_plainly, generic_tests_in

_RUNS_SQL = re.compile("hook|on-run-|relation:")
_KEY = re.compile(r"\+?((pre|post)[-_]hook|on-run-(start|end))|sql|relation")


def words_of_queries(text: str, manifest: Manifest, columns: Words) -> set[str]:
    """The words of a file's queries and their macros. All its words, if it cannot be read."""
    runs_sql = _RUNS_SQL.search(text)
    try:
        root = compose(text) if runs_sql or columns.occur_in(text) else None
    except InvalidYaml:
        return words_in(text)
    sql = "\n".join(map(text_of, _queries(root))) if runs_sql else ""
    return words_in("\n".join([sql, *manifest.macros.code_used_by(sql)])) if sql else set()


def within_queries(result: FileResult, text: str) -> FileResult:
    """What the patcher says of a file's queries. The rest of the file has followed already."""
    try:
        spans = [span_of(each) for each in _queries(compose(text))]
    except InvalidYaml:
        return result

    def is_inside(offset: int) -> bool:
        return any(start <= offset <= end for start, end in spans)

    problems = (e for e in result.problems if is_inside(e.offset) and e.reason != USES_OWN_TABLE)
    splices = (each for each in result.splices if is_inside(each.start))
    return replace(result, splices=tuple(splices), problems=tuple(problems))


def outside_generic_tests(result: FileResult, text: str) -> FileResult:
    """What the patcher says of a file, without the generic tests that have followed already."""
    tests = [e.excerpt for e in generic_tests_in(text) if calls_tables_plainly(e)]
    spans = [range(each.start, each.start + len(each.text)) for each in tests]
    problems = (each for each in result.problems if not any(each.offset in e for e in spans))
    return replace(result, problems=tuple(problems))


def _queries(root: Node | None) -> Iterator[Node]:
    return (e for under, e in descendants(root, PROSE) if _KEY.fullmatch(under) and text_of(e))
