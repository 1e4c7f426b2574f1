"""A copy of a dbt project that has been built on DuckDB, with history that no build can restore."""

import json
import math
import random
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import yaml

from tests.benchmarks.mutation.dbt_warehouse import profile, quoted, relation, run_dbt

_GENERATED = shutil.ignore_patterns(".git", "target", "logs")
_ON_SCHEMA_CHANGE = ("sync_all_columns", "ignore", "append_new_columns", "fail")
_INCREMENTAL = """
{{{{ config(materialized='incremental', incremental_strategy='delete+insert',
    unique_key='{key}', on_schema_change='{on_schema_change}') }}}}
"""
_SNAPSHOT = """{{% snapshot {model}_history %}}
{{{{ config(target_schema='history', unique_key='{key}', strategy='check', check_cols={cols}) }}}}
select * from {{{{ ref('{model}') }}}}
{{% endsnapshot %}}
"""


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    rows: Counter[tuple]


@dataclass(frozen=True)
class Build:
    """What one `dbt build` left. Nodes go by their unique ids."""

    manifest: object
    results: dict[str, tuple[str, int]]
    """Each executed node's status, and the number of rows that failed it."""
    errors: dict[str, str]
    tables: dict[str, Table]


class DeployedProject:
    """Some models are made incremental and some get a snapshot. Then the inputs lose rows.

    With no seed to draw those by, the models stay as they were published.
    """

    def __init__(self, folder: Path, scratch: Path, seed: int | None) -> None:
        self.root = shutil.copytree(folder, scratch / "project", ignore=_GENERATED)
        self._scratch, self._saved = scratch, scratch / "saved"
        given = next(self.root.glob("*.duckdb"), None)
        self._database = scratch / (given.name if given else "warehouse.duckdb")
        if given:
            given.rename(self._database)
        # One thread, so that ties and floating-point sums come out the same each time.
        target = profile(self.root, self._database, keep_open=False, settings={"threads": 1})
        (scratch / "profiles.yml").write_text(json.dumps(target))
        self._let_tests_warn()
        self.made_incremental: list[str] = []
        self._build("--resource-types", "seed")  # first, since a source may be a seed's table
        first = self._build("--resource-types", "model", "snapshot")
        if seed is not None:
            self._add_history(first, random.Random(seed))
            self._build("--resource-types", "model", "snapshot")
        self._thin_the_inputs(first.manifest)
        self.before = self._build("--exclude-resource-types", "seed")
        shutil.copyfile(self._database, self._saved)
        again = self._build("--resource-types", "model", "snapshot")
        self.unstable = {k for k, each in self.before.tables.items() if again.tables[k] != each}
        """The nodes whose rows differ between two builds of the same code."""

    @contextmanager
    def edited(self, files: Mapping[str, bytes]) -> Iterator[None]:
        paths = {self.root / path: content for path, content in files.items()}
        originals = {each: each.read_bytes() for each in paths if each.exists()}
        for path, content in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        try:
            yield
        finally:
            for path in paths:
                path.write_bytes(originals[path]) if path in originals else path.unlink()

    def deploy(self, selectors: Sequence[str]) -> Build:
        """A plain `dbt build` over the database as it was before any mutation."""
        shutil.copyfile(self._saved, self._database)
        return self._build("--exclude-resource-types", "seed", "--select", *selectors)

    def _build(self, *options: str) -> Build:
        target = ("--target-path", str(self._scratch / "target"))
        manifest = run_dbt(self.root, self._scratch, "parse", *target)
        done = run_dbt(self.root, self._scratch, "build", *target, *options, manifest=manifest)
        done = [each for each in done if each.status != "no-op"]
        results = {each.node.unique_id: (str(each.status), each.failures or 0) for each in done}
        errors = {e.node.unique_id: e.message for e in done if e.status in ("error", "fail")}
        with duckdb.connect(self._database) as connection:
            connection.execute("set threads = 1")
            errors |= dict(_semantic_errors(connection, manifest))
            tables = {key: _read(connection, node) for key, node in built_nodes(manifest).items()}
        return Build(manifest, results, errors, {key: each for key, each in tables.items() if each})

    def _let_tests_warn(self) -> None:
        """So that a test which fails on the thinned data stops nothing downstream."""
        path = self.root / "dbt_project.yml"
        settings = yaml.safe_load(path.read_text())
        tests = settings.setdefault("tests" if "tests" in settings else "data_tests", {})
        tests["+severity"] = "warn"
        path.write_text(yaml.safe_dump(settings, sort_keys=False))

    def _add_history(self, built: Build, draw: random.Random) -> None:
        """A quarter of the models that read a model become incremental; as many get a snapshot."""
        nodes = own_models(built)
        later = [key for key, node in nodes.items() if nodes.keys() & node.depends_on_nodes]
        count = math.ceil(len(later) / 4)
        keys = {key: found for key in nodes if (found := _best_key(built.tables[key]))}
        plain = [key for key in later if key in keys and not keeps_history(nodes[key])]
        for key in draw.sample(plain, min(count, len(plain))):
            on_change = draw.choice(_ON_SCHEMA_CHANGE)
            with (self.root / nodes[key].original_file_path).open("a") as file:
                file.write(_INCREMENTAL.format(key=keys[key][0], on_schema_change=on_change))
            self.made_incremental.append(key)
        unique = [key for key, (_, is_unique) in keys.items() if is_unique]
        settings = yaml.safe_load((self.root / "dbt_project.yml").read_text())
        folder = self.root / settings.get("snapshot-paths", ["snapshots"])[0]
        folder.mkdir(exist_ok=True)
        for key in draw.sample(unique, min(count, len(unique))):
            name, checked = nodes[key].name, draw.choice(["all", list(built.tables[key].columns)])
            text = _SNAPSHOT.format(model=name, key=keys[key][0], cols=repr(checked))
            (folder / f"{name}_history.sql").write_text(text)

    def _thin_the_inputs(self, manifest) -> None:
        seeds = [node for node in manifest.nodes.values() if node.resource_type == "seed"]
        with duckdb.connect(self._database) as connection:
            for node in {relation(e): e for e in (*seeds, *manifest.sources.values())}.values():
                if _read(connection, node):
                    connection.execute(f"delete from {relation(node)} where rowid % 10 = 9")


def built_nodes(manifest) -> dict:
    nodes = sorted(manifest.nodes.items())
    return {key: node for key, node in nodes if node.resource_type in ("model", "snapshot")}


def own_models(built: Build) -> dict:
    """The project's SQL models that have a relation."""
    return {
        key: node
        for key, node in built_nodes(built.manifest).items()
        if key in built.tables and node.resource_type == "model" and node.language == "sql"
        if node.package_name == built.manifest.metadata.project_name
    }


def keeps_history(node) -> bool:
    return node.config.materialized in ("incremental", "snapshot")


def _read(connection: duckdb.DuckDBPyConnection, node) -> Table | None:
    try:
        names = [name for name, *_ in connection.execute(f"describe {relation(node)}").fetchall()]
        listed = ", ".join(f"{quoted(each)}::text" for each in names)
        rows = connection.execute(f"select {listed} from {relation(node)}").fetchall()
    except duckdb.Error:
        return None
    return Table(tuple(names), Counter(rows))


def _semantic_errors(connection: duckdb.DuckDBPyConnection, manifest) -> Iterator[tuple[str, str]]:
    """dbt does not execute the expressions of semantic models."""
    for key, model in manifest.semantic_models.items():
        table = relation(manifest.nodes[model.depends_on_nodes[0]])
        for each in (*model.entities, *model.dimensions, *model.measures):
            try:
                connection.execute(f"describe select {each.expr or each.name} from {table}")
            except duckdb.Error as error:
                yield f"{key}.{each.name}", f"{key}: {error}"


def _best_key(table: Table) -> tuple[str, bool] | None:
    """The column without nulls that has the most values, and whether it is unique."""
    values = zip(table.columns, map(set, zip(*table.rows, strict=True)), strict=False)
    counts = {name: len(found) for name, found in values if None not in found}
    best = max(counts, key=counts.get, default=None)
    return (best, counts[best] == table.rows.total()) if best else None
