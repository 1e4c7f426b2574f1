"""What the YAML entry of a model, seed or source says of its columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tidegate.code.dbt.declared import inherits
from tidegate.code.dbt.manifest import DbtNode, Manifest
from tidegate.code.dbt.yaml_nodes import Node, child, descendants, items, pairs, text_of

_COMBINATIONS = ("combination_of_columns", "column_list")
_TESTS_OF_SEVERAL = ("unique_combination_of_columns", "expect_compound_columns_to_be_unique")
_TESTS_OF_ONE = ("unique", "expect_column_values_to_be_unique")
_UNIQUE_CONSTRAINTS = ("primary_key", "unique")
_NARROWING = ("where", "row_condition", "ignore_row_if")


@dataclass(frozen=True)
class Entry:
    """A table's entry in a YAML file, with that of its version if it has one."""

    location: Path
    node: Node
    version: Node | None = None

    @property
    def columns(self) -> dict[str, Node]:
        """Its columns by their lower-case names. A version picks from the model's, and adds."""
        shared = items(child(self.node, "columns"))
        kept = (e for e in shared if not self.version or inherits(self.version, text_of(e, "name")))
        return _by_name([*kept, *items(child(self.version, "columns"))])

    @property
    def types(self) -> dict[str, str]:
        """The type that it declares for each column; empty where it declares none."""
        return {name: text_of(each, "data_type") for name, each in self.columns.items()}

    @property
    def tested_columns(self) -> dict[str, Node]:
        """The columns on which a test runs."""
        return {name: each for name, each in self.columns.items() if has_tests(each)}

    def unique_sets(self) -> Iterator[tuple[str, ...]]:
        """The sets of columns that a test or a constraint declares unique over all rows."""
        for name, column in self.columns.items():
            if any(_tests(column, _TESTS_OF_ONE)) or any(_unique_constraints(column)):
                yield (name,)
        for holder in (self.node, self.version):
            listings = [child(each, "columns") for each in _unique_constraints(holder)]
            listings += [_argument(e, *_COMBINATIONS) for e in _tests(holder, _TESTS_OF_SEVERAL)]
            listings += [_argument(each, "column_name") for each in _tests(holder, _TESTS_OF_ONE)]
            yield from (tuple(sorted(_texts(each))) for each in listings if each)


def entry_of(manifest: Manifest, node: DbtNode) -> Entry | None:
    """The entry that describes a model, seed or snapshot."""
    version = manifest.version_of(node)
    name = version.model if version else node.name
    for owner in (node.package, manifest.project):
        for location, entry in owner.named_entries(f"{node.kind}s", name):
            return Entry(location, entry, version.entry if version else None)
    return None


def has_tests(column: Node | None) -> bool:
    """Whether a test that is switched on runs on a column."""
    return any(_tests(column))


def _by_name(columns: Iterable[Node]) -> dict[str, Node]:
    named = ((text_of(each, "name").strip('"`').lower(), each) for each in columns)
    return {name: each for name, each in named if name}


def _texts(listing: Node | None) -> set[str]:
    return {text_of(each).lower() for each in items(listing)}


def _tests(holder: Node | None, of_all_rows: tuple[str, ...] = ()) -> Iterator[Node]:
    """The tests that can fail a build; with `of_all_rows`, those so named that skip no row."""
    for test in items(child(holder, "data_tests")) + items(child(holder, "tests")):
        if text_of(_argument(test, "enabled")).lower() == "false":
            continue
        keys = (text_of(key) for key, _ in pairs(test))
        name = text_of(test) or text_of(test, "test_name") or next(keys, "")
        if "exist" in name and text_of(_argument(test, "severity")).lower() == "warn":
            continue  # it only asks whether the column is there
        is_wanted = name.rpartition(".")[2] in of_all_rows and not _argument(test, *_NARROWING)
        if is_wanted or not of_all_rows:
            yield test


def _argument(test: Node, *names: str) -> Node | None:
    """A test's argument or config, at whichever depth this version of dbt wants it."""
    return next((node for key, node in descendants(test, frozenset()) if key in names), None)


def _unique_constraints(holder: Node | None) -> Iterator[Node]:
    constraints = items(child(holder, "constraints"))
    return (each for each in constraints if text_of(each, "type") in _UNIQUE_CONSTRAINTS)
