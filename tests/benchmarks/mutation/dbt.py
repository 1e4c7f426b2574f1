"""A dbt project that builds on DuckDB, with its packages installed.

Each file is judged on its own, reading the other models as they were built before the mutation.
If each gives what it did, so does the whole project, and only the first hop has to be executed.
"""

import copy
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from graphlib import TopologicalSorter
from pathlib import Path

from dbt_common.exceptions import DbtBaseException

from tests.benchmarks.mutation.dbt_warehouse import Warehouse, relation
from tests.benchmarks.mutation.seeds import with_seeds_as_sources
from tests.benchmarks.mutation.subject import Mutation, Result, Results, moves_of, mutations_of
from tests.benchmarks.mutation.tables import mutated

_GENERATED = shutil.ignore_patterns("*.duckdb", ".git", "target", "logs")


@contextmanager
def open_subject(folder: Path, kinds: Sequence[str] = ("rename",)) -> Iterator["DbtProject"]:
    with tempfile.TemporaryDirectory() as scratch:
        if set(kinds) != {"rename"}:
            folder = with_seeds_as_sources(folder, Path(scratch, "seeded"))
        root = shutil.copytree(folder, Path(scratch, "patched"), ignore=_GENERATED)
        warehouse = Warehouse(folder, Path(scratch))
        with warehouse.connection:
            yield DbtProject(root, warehouse)


class DbtProject:
    def __init__(self, root: Path, warehouse: Warehouse) -> None:
        self.root = root
        self._warehouse = warehouse
        self._manifest = manifest = warehouse.manifest
        self._queries = _queries(manifest)
        parents = {key: node.depends_on_nodes for key, node in self._queries.items()}
        for key in TopologicalSorter(parents).static_order():
            if key in self._queries and self._queries[key].resource_type != "test":
                warehouse.build(self._queries[key])
        self._tables = {_name(node): node for node in _inputs(manifest) if warehouse.columns(node)}
        self.schemas = {name: warehouse.columns(node) for name, node in self._tables.items()}
        self._baseline = {
            key: warehouse.result(node, manifest)
            for key, node in self._queries.items()
            if node.resource_type != "test" or any(self._reads(node, each) for each in self._tables)
        }
        self._before = self._by_file(manifest, self._baseline)
        self._after: dict[object, Results] = {}

    def _reads(self, node, table: str) -> bool:
        nodes = {**self._manifest.nodes, **self._manifest.sources}
        parents = {_name(nodes[key]) for key in node.depends_on_nodes if key in nodes}
        return table in parents or table in re.sub('"', "", node.raw_code).lower()

    def _readers(self, table: str) -> list:
        return [
            node
            for key, node in self._queries.items()
            if node.resource_type != "test" and not self._baseline[key].failed
            if self._reads(node, table)
        ]

    def moves(self) -> Sequence[Mutation]:
        sql = {each: " ".join(e.raw_code for e in self._readers(each)) for each in self.schemas}
        return list(moves_of({table: text for table, text in sql.items() if text}))

    def mutations(self) -> Sequence[Mutation]:
        found: list[Mutation] = []
        for table, columns in self.schemas.items():
            readers = self._readers(table)
            code = " ".join(self._warehouse.compile(node, self._manifest) for node in readers)
            outputs = [name for node in readers for name in self._warehouse.columns(node)]
            used = {word.lower() for word in (*re.findall(r"\w+", code), *outputs)}
            # The columns of the tables joined to it, then the names that its readers make up.
            others = [*self._joined_columns(readers), *outputs]
            for column in columns:
                if column.lower() in used:
                    found += mutations_of(table, column, columns, others)
        return found

    def _joined_columns(self, readers: list) -> Iterator[str]:
        nodes = {**self._manifest.nodes, **self._manifest.sources}
        for reader in readers:
            for key in reader.depends_on_nodes:
                yield from self._warehouse.columns(nodes[key])

    def before(self) -> Results:
        return self._before

    def after(self, mutation: Mutation, patches: Mapping[str, bytes]) -> Results:
        key = (mutation, frozenset(patches.items()))
        if key not in self._after:
            with mutated(self._warehouse.connection, mutation, self.schemas):
                self._after[key] = self._execute(list(mutation.tables(self.schemas)), patches)
        return self._after[key]

    def _execute(self, tables: list[str], patches: Mapping[str, bytes]) -> Results:
        models = {
            node.original_file_path
            for node in self._queries.values()
            if node.resource_type == "model"
        }
        only_models = patches.keys() <= models
        try:
            manifest = self._manifest if only_models else self._warehouse.parse(patches)
        except DbtBaseException as error:
            return dict.fromkeys(patches, Result.failure(error))
        macros = {
            key for key, each in manifest.macros.items() if each.original_file_path in patches
        }
        results, reached = {}, set(patches)
        for key, node in _queries(manifest).items():
            path = self._path(node)
            edited = node.resource_type != "test" and (macros or path in patches)
            if edited or any(self._reads(node, each) for each in tables):
                if only_models and path in patches:  # which saves dbt a parse
                    node = copy.copy(node)
                    node.raw_code = patches[path].decode("utf-8-sig")
                results[key] = self._warehouse.result(node, manifest)
                reached.add(path)
            elif key in self._baseline:
                results[key] = self._baseline[key]
        return {
            path: result
            for path, result in self._by_file(manifest, results).items()
            # An edit of one file, such as a source's, may mend another.
            if patches or path in reached or result != self._before.get(path)
        }

    def _path(self, node) -> str:
        """The file that a node was in before any patch: a source's table may move to a new one."""
        known = self._manifest.sources if node.resource_type == "source" else self._manifest.nodes
        return known.get(node.unique_id, node).original_file_path

    def _by_file(self, manifest, results: Mapping[str, Result]) -> Results:
        """A YAML file's result is the number of faults in each of its tests and declarations."""
        own, counts = defaultdict(list), defaultdict(list)
        for key, result in results.items():
            if (path := self._path(manifest.nodes[key])).endswith(".sql"):
                own[path].append(result)
            else:
                counts[path].append(-1 if result.failed else result.row_count)
        for path, count in self._stale_declarations(manifest):
            counts[path].append(count)
        return {path: Result.of([], found) for path, found in counts.items()} | {
            path: found[0] if len(found) == 1 else Result.of([], found)
            for path, found in own.items()
        }

    def _stale_declarations(self, manifest) -> Iterator[tuple[str, int]]:
        """Where YAML and the table disagree on columns. dbt passes over most of it in silence."""
        for node in _inputs(manifest):
            present = {name.lower() for name in self._warehouse.columns(node)}

            def absent(names, present=present) -> int:
                return sum(name.lower() not in present for name in names)

            if node.resource_type == "source":
                yield self._path(node), absent(node.columns) + (not present)
                if node.loaded_at_field:
                    newest = f"select max({node.loaded_at_field}) from {relation(node)}"
                    yield self._path(node), self._warehouse.query(newest).failed
            else:
                typed = {name.lower() for name in node.config.column_types}
                own = node.patch_path and node.patch_path.partition("://")[2]
                typed_there = own and b"column_types" in (self.root / own).read_bytes()
                yield own if typed_there else "dbt_project.yml", len(present - typed)
                if own:
                    yield own, absent(node.columns)
            for test in manifest.unit_tests.values():
                for given in test.given:
                    if re.search(rf"\b{node.name}\b", given.input) and isinstance(given.rows, list):
                        yield test.original_file_path, sum(map(absent, given.rows))


def _queries(manifest) -> dict:
    return {
        key: node
        for key, node in manifest.nodes.items()
        if node.resource_type in ("model", "snapshot", "test") and node.language == "sql"
    }


def _inputs(manifest) -> list:
    seeds = [node for node in manifest.nodes.values() if node.resource_type == "seed"]
    return [*seeds, *manifest.sources.values()]


def _name(node) -> str:
    return f"{node.schema}.{node.identifier}".lower()
