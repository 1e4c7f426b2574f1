"""The demo's shop: its dbt project, its DuckDB warehouse and the rows in it."""

import json
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import duckdb

from devstack import tools
from tidegate.errors import TidegateError

_HERE = Path(__file__).parent
_MODELS = """
    select table_name from information_schema.tables where table_schema = 'analytics' order by 1
"""


@dataclass(frozen=True)
class Rows:
    columns: tuple[tuple[str, str], ...]
    """Names and types, in order."""
    rows: Counter[tuple[object, ...]]


@dataclass(frozen=True)
class Build:
    passed: list[str]
    failed: list[str]
    skipped: list[str]
    complaint: str


@dataclass(frozen=True)
class Shop:
    folder: Path

    def create(self) -> None:
        shutil.copytree(_HERE / "shop", self.folder, copy_function=shutil.copyfile)
        for folder in (self.folder, *self.folder.rglob("*/")):
            folder.chmod(0o700)  # an installed package may be read-only
        self.execute((_HERE / "raw_data.sql").read_text())

    def execute(self, sql: str) -> None:
        with self._connect() as warehouse:
            warehouse.execute(sql)

    def build(self) -> Build:
        """Runs `dbt build`. Failing models are a result; a dbt that cannot start is an error."""
        results_file = self.folder / "target" / "run_results.json"
        results_file.unlink(missing_ok=True)
        done = tools.dbt("build", project=self.folder, profiles=self.folder)
        if not results_file.exists():
            raise TidegateError(f"`dbt build` did not run: {tools.dbt_complaint(done)}")
        results = json.loads(results_file.read_text())["results"]

        def named(*statuses: str) -> list[str]:
            return sorted(r["unique_id"].split(".")[2] for r in results if r["status"] in statuses)

        failures = [result for result in results if result["status"] in ("error", "fail")]
        said = failures[0]["message"].strip().splitlines() if failures else []
        return Build(
            passed=named("success", "pass"),
            failed=named("error", "fail"),
            skipped=named("skipped"),
            complaint=" ".join(line.strip() for line in said[:2]),
        )

    def results(self) -> dict[str, Rows]:
        """What every model holds and every report returns."""
        with self._connect() as warehouse:
            models = [name for (name,) in warehouse.execute(_MODELS).fetchall()]
            queries = {name: f'select * from analytics."{name}"' for name in models}
            reports = sorted(self.folder.glob("reports/*.sql"))
            queries |= {f"reports/{path.name}": path.read_text() for path in reports}
            return {name: _rows(warehouse, name, query) for name, query in queries.items()}

    def _connect(self) -> duckdb.DuckDBPyConnection:
        return duckdb.connect(self.folder / "shop.duckdb")


def differences(before: dict[str, Rows], after: dict[str, Rows]) -> list[str]:
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def _rows(warehouse: duckdb.DuckDBPyConnection, name: str, query: str) -> Rows:
    try:
        cursor = warehouse.execute(query)
    except duckdb.Error as error:
        raise TidegateError(f"{name} cannot be queried: {str(error).splitlines()[0]}") from error
    columns = tuple((column[0], str(column[1])) for column in cursor.description)
    return Rows(columns, Counter(cursor.fetchall()))
