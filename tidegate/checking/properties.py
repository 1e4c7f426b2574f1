"""What in a dbt project's YAML depends on a changed table: tests, contracts and exposures."""

import re
from collections.abc import Iterator
from pathlib import Path

from tidegate.checking.definitions import Key
from tidegate.checking.results import ChangedTable
from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.package import YAML_SUFFIXES
from tidegate.code.dbt.relations import MODEL_SCHEMA, SOURCE_DATABASE
from tidegate.code.dbt.yaml_nodes import (
    InvalidYaml,
    Node,
    child,
    descendants,
    items,
    pairs,
    span_of,
    text_of,
)
from tidegate.code.problems import Problem, unreadable
from tidegate.code.words import Words
from tidegate.core.changes import Drop, Rename
from tidegate.core.findings import Certainty, FindingKind

_TESTS = ("tests", "data_tests", "constraints")
_PROSE = frozenset({"description", "meta", "tags", "label"})
# In a test, these name the columns of another table, or no columns at all.
_ELSEWHERE = _PROSE | {"to", "field", "values", "name", "compare_model"}


def judge_properties(
    manifest: Manifest, key: Key, table: ChangedTable
) -> Iterator[tuple[Path, Problem]]:
    """Find the YAML that a table's change breaks. Like dbt, pass over mere descriptions."""
    project, name = manifest.project, Words([key[-1]])
    if key[0] not in (MODEL_SCHEMA, SOURCE_DATABASE):
        return
    for location in project.files(["model", "seed", "snapshot", "test"], *YAML_SUFFIXES):
        if not name.occur_in(project.text(location)):
            continue
        try:
            root = project.tree(location)
        except InvalidYaml as error:
            yield location, unreadable(error.offset, f"{error} It may use {table.table}.")
            continue
        search = _Search(key, table)
        yield from ((location, each) for each in (*search.broken(root), *search.exposed(root)))


class _Search:
    """Searches YAML for what depends on one changed table."""

    def __init__(self, key: Key, table: ChangedTable) -> None:
        self._key, self._table = key, table
        self._gone = {c.column.lower(): c for c in table.changes if isinstance(c, Rename | Drop)}
        arguments = r"""["']\s*,\s*["']""".join(map(re.escape, key[1:]))
        function = "source" if key[0] == SOURCE_DATABASE else "ref"
        self._call = re.compile(rf"""\b{function}\s*\([^()]*["']{arguments}["']""", re.I)

    def broken(self, root: Node | None) -> Iterator[Problem]:
        for entry in () if self._table.removed else self._entries(root):
            yield from self._own(entry)
        for under, node in descendants(root, _PROSE):
            if self._call.search(text_of(node, "to")):
                yield from self._uses(child(node, "field"))
            elif self._call.search(text_of(node, "input")):
                yield from self._rows(node)
            elif under == "unit_tests" and text_of(node, "model").lower() == self._key[-1]:
                yield from self._rows(child(node, "expect"))
            elif under == "semantic_models" and self._call.search(text_of(node, "model")):
                for _, part in descendants(node, _PROSE):
                    yield from self._uses(child(part, "expr") or child(part, "name"))
            elif self._table.removed and self._call.search(text_of(node)):
                reason = f"This reads {self._table.table}, which is removed."
                yield Problem.breaks(FindingKind.TABLE, span_of(node)[0], reason)

    def exposed(self, root: Node | None) -> Iterator[Problem]:
        for exposure in items(child(root, "exposures")):
            for node in items(child(exposure, "depends_on")):
                if self._call.search(text_of(node)):
                    reason = f"The exposure {text_of(exposure, 'name')} reads {self._table.table}"
                    reason += ", and does not say which columns."
                    is_unknown = self._table.may_break or self._table.doubt
                    certainty = Certainty.UNKNOWN if is_unknown else Certainty.CHANGES
                    yield Problem(span_of(node)[0], reason, FindingKind.TABLE, certainty)

    def _entries(self, root: Node | None) -> Iterator[Node]:
        if self._key[0] == SOURCE_DATABASE:
            sources = items(child(root, "sources"))
            lists = [child(s, "tables") for s in sources if _name(s) == self._key[1]]
        else:
            lists = [child(root, section) for section in ("models", "seeds", "snapshots")]
        return (each for listed in lists for each in items(listed) if _name(each) == self._key[-1])

    def _own(self, entry: Node) -> Iterator[Problem]:
        columns = items(child(entry, "columns"))
        for column in columns if self._key[0] == SOURCE_DATABASE else ():
            if any(items(child(column, each)) for each in _TESTS):
                yield from self._uses(child(column, "name"))
        tests = (child(each, part) for each in (entry, *columns) for part in _TESTS)
        for holder in (*tests, child(entry, "loaded_at_field"), child(entry, "freshness")):
            for _, node in descendants(holder, _ELSEWHERE):
                yield from self._uses(node)

    def _rows(self, fixture: Node | None) -> Iterator[Problem]:
        for row in items(child(fixture, "rows")):
            for node in (row, *(column for column, _ in pairs(row))):
                yield from self._uses(node)

    def _uses(self, node: Node | None) -> Iterator[Problem]:
        for found in Words(self._gone).find(text_of(node)):
            change = self._gone[found[0].lower()]
            offset = span_of(node)[0] if node else 0
            reason = f"This names a column of {self._table.table}: {change}."
            yield Problem.breaks(FindingKind.COLUMN, offset, reason)


def _name(node: Node) -> str:
    return text_of(node, "name").lower()
