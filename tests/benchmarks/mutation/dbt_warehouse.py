"""One warm dbt on a copy of a project: dbt parses and compiles, and DuckDB executes the SQL."""

import copy
import json
import shutil
from collections.abc import Mapping
from pathlib import Path

import duckdb
from dbt.adapters.factory import get_adapter_by_type
from dbt.cli.main import dbtRunner
from dbt.compilation import Compiler
from dbt_common.exceptions import DbtBaseException

from tests.benchmarks.mutation.subject import Result
from tidegate.code.dbt.project import DbtProject
from tidegate.code.files import FileView


class Warehouse:
    """Starts from the project's `*.duckdb` file, if any, and loads the seeds that it lacks."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder = shutil.copytree(folder, scratch / "project")
        self._profiles = scratch
        database = next(self.folder.glob("*.duckdb"), self.folder / "warehouse.duckdb")
        (scratch / "profiles.yml").write_text(json.dumps(profile(self.folder, database)))
        self.connection = duckdb.connect(database)
        # One thread, so that ties and floating-point sums come out the same each time.
        self.connection.execute("set threads = 1")
        self.manifest = self.parse({})
        seeds = [node for node in self.manifest.nodes.values() if node.resource_type == "seed"]
        if missing := [seed.name for seed in seeds if not self.columns(seed)]:
            self._dbt("seed", "--select", *missing)

    def _dbt(self, *command: str):
        return run_dbt(self.folder, self._profiles, *command)

    def parse(self, patches: Mapping[str, bytes]):
        """The manifest with those files' content. Every model is a table, so each stands alone."""
        manifest = self._dbt_with(patches, "parse")
        for node in manifest.nodes.values():
            if node.resource_type == "model":
                node.config.materialized = "table"
        return manifest

    def run(self, node, patches: Mapping[str, bytes]) -> bool:
        """Whether a plain `dbt run` of one model succeeds with those files' content."""
        [result] = self._dbt_with(patches, "run", "--select", ".".join(node.fqn))
        return result.status == "success"

    def _dbt_with(self, patches: Mapping[str, bytes], *command: str):
        files = {path: self.folder / path for path in patches}
        originals = {
            path: each.read_bytes() if each.exists() else None for path, each in files.items()
        }
        self._write(patches)
        try:
            return self._dbt(*command)
        finally:
            self._write(originals)

    def _write(self, files: Mapping[str, bytes | None]) -> None:
        for path, content in files.items():
            if content is None:
                (self.folder / path).unlink()
            else:
                (self.folder / path).write_bytes(content)

    def compile(self, node, manifest) -> str:
        adapter = get_adapter_by_type("duckdb")
        with adapter.connection_named("mutation"):
            compiled = Compiler(adapter.config).compile_node(
                copy.deepcopy(node), manifest, write=False
            )
        return compiled.compiled_code

    def result(self, node, manifest) -> Result:
        try:
            return self.query(self.compile(node, manifest))
        except DbtBaseException as error:
            return Result.failure(" ".join(str(error).split()))

    def query(self, sql: str) -> Result:
        try:
            cursor = self.connection.execute(sql)
            return Result.of([name for name, *_ in cursor.description], cursor.fetchall())
        except duckdb.Error as error:
            return Result.failure(error)

    def build(self, node) -> None:
        """A model that cannot be built is left out; its result says why."""
        try:
            sql = self.compile(node, self.manifest)
            self.connection.execute(f'create schema if not exists "{node.schema}"')
            kinds = self.connection.execute(
                "select table_type from information_schema.tables"
                " where table_schema = ? and table_name = ?",
                [node.schema, node.identifier],
            )
            if kinds.fetchall() == [("VIEW",)]:
                self.connection.execute(f"drop view {relation(node)}")
            self.connection.execute(f"create or replace table {relation(node)} as {sql}")
        except (DbtBaseException, duckdb.Error):
            return

    def columns(self, node) -> dict[str, str]:
        try:
            described = self.connection.execute(f"describe {relation(node)}").fetchall()
        except duckdb.CatalogException:
            return {}
        return {name: kind for name, kind, *_ in described}


def run_dbt(folder: Path, profiles: Path, *command: str, manifest=None):
    options = ["--project-dir", str(folder), "--profiles-dir", str(profiles)]
    quiet = ["--log-level", "none", "--log-level-file", "none", "--no-write-json"]
    arguments = [*command, *options, *quiet, "--no-send-anonymous-usage-stats"]
    done = dbtRunner(manifest).invoke(arguments)
    if done.exception:
        raise done.exception
    return done.result


def relation(node) -> str:
    return f"{quoted(node.schema)}.{quoted(node.identifier)}"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def profile(folder: Path, database: Path, **settings: object) -> dict:
    """The project's own target and schema, but never its own database."""
    project = DbtProject(FileView(folder, []), folder)
    given = next(iter(project.outputs), {})
    target = given.get("name", "dev")
    output = {"type": "duckdb", "path": str(database), "schema": given.get("schema", "main")}
    return {project.settings["profile"]: {"target": target, "outputs": {target: output | settings}}}
