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
from tidegate.patching.refactoring.properties.own_sql import calls_tables_plainly, generic_tests_in

_RUNS_SQL = re.compile("hook|on-run-|relation:")
_KEY = re.compile(r"\+?((pre|post)[-_]hook|on-run-(start|end))|sql|relation")


def words_that_may_run(text: str, manifest: Manifest, columns: Words) -> set[str]:
    """Without parsing a file, some words among which are all of its `words_of_queries`."""
    if _RUNS_SQL.search(text):
        return _with_macros(text, manifest)
    return words_in(text) if columns.occur_in(text) else set()


def words_of_queries(text: str, manifest: Manifest) -> set[str]:
    """The words of a file's queries and their macros. All its words, if it cannot be read."""
    try:
        root = compose(text)
    except InvalidYaml:
        return words_in(text)
    queries = _queries(root) if _RUNS_SQL.search(text) else ()
    return _with_macros("\n".join(map(text_of, queries)), manifest)


def _with_macros(text: str, manifest: Manifest) -> set[str]:
    return words_in("\n".join([text, *manifest.macros.code_used_by(text)])) if text else set()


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
