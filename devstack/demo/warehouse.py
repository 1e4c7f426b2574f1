"""The demo's shop: its dbt project, its DuckDB warehouse and the rows in it."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import duckdb

from tidegate.core.errors import TidegateError

_HERE = Path(__file__).parent
_BINDING = "DBT_ENV_CUSTOM_ENV_TIDEGATE_"
_MODELS = """
    select table_name from information_schema.tables where table_schema = 'analytics' order by 1
"""


@dataclass(frozen=True)
class Rows:
    """The result of a query, in no order."""

    columns: tuple[tuple[str, str], ...]
    """Names and types, in order."""
    rows: Counter[tuple[object, ...]]

    def of(self, *names: str) -> Counter[tuple[object, ...]]:
        """The rows, with only these columns."""
        positions = [[name for name, _ in self.columns].index(name) for name in names]
        return Counter(tuple(row[at] for at in positions) for row in self.rows.elements())


@dataclass(frozen=True)
class Build:
    """The names in a `dbt build` by outcome, and the start of its first error."""

    passed: list[str]
    failed: list[str]
    skipped: list[str]
    complaint: str


@dataclass(frozen=True)
class Shop:
    """A copy of the shop's dbt project, with its warehouse."""

    folder: Path

    @property
    def warehouse_file(self) -> Path:
        return self.folder / "shop.duckdb"

    def create(self) -> None:
        """Copy the project, and load the raw data."""
        shutil.copytree(_HERE / "shop", self.folder, copy_function=shutil.copyfile)
        for folder in (self.folder, *self.folder.rglob("*/")):
            folder.chmod(0o700)  # an installed package may be read-only
        self.execute((_HERE / "raw_data.sql").read_text())

    def remove_code(self) -> None:
        """Delete the project's code. The warehouse, and what dbt wrote, stay."""
        for folder in self.folder.glob("*/"):
            if folder.name not in ("target", "logs"):
                shutil.rmtree(folder)

    def execute(self, sql: str) -> None:
        with duckdb.connect(self.warehouse_file) as warehouse:
            warehouse.execute(sql)

    def build(self, *options: str, bindings: Mapping[str, str] | None = None) -> Build:
        """Runs `dbt build`. Failing models are a result; a dbt that cannot start is an error.

        dbt copies the `bindings` into its report, to say what was tested.
        """
        variables = {f"{_BINDING}{name.upper()}": value for name, value in (bindings or {}).items()}
        with patch.dict(os.environ, variables):
            self._dbt("build", *options)
        results = json.loads((self.folder / "target" / "run_results.json").read_text())["results"]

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

    def document(self, into: Path) -> None:
        """Runs `dbt docs generate`, and copies its files to where the next build leaves them be."""
        self._dbt("docs", "generate", "--no-compile")  # the last build has compiled it all
        into.mkdir(parents=True, exist_ok=True)
        for name in ("manifest.json", "catalog.json"):
            shutil.copyfile(self.folder / "target" / name, into / name)

    def results(self) -> dict[str, Rows]:
        """What every model holds and every report returns."""
        with duckdb.connect(self.warehouse_file) as warehouse:
            models = [name for (name,) in warehouse.execute(_MODELS).fetchall()]
            queries = {name: f'select * from analytics."{name}"' for name in models}
            reports = sorted(self.folder.glob("reports/*.sql"))
            queries |= {f"reports/{path.name}": path.read_text() for path in reports}
            return {name: _rows(warehouse, name, query) for name, query in queries.items()}

    def _dbt(self, *command: str) -> None:
        """Run dbt in this process, because importing it takes as long as building the shop."""
        from dbt.cli.main import dbtRunner
        from dbt_common.events.functions import reset_metadata_vars

        reset_metadata_vars()  # else each report would hold the first one's bindings
        os.environ["SHOP_WAREHOUSE"] = str(self.warehouse_file)
        # Each is stated, so that none of the user's DBT_* variables can lead elsewhere.
        options = {
            "project-dir": self.folder,
            "profiles-dir": self.folder,
            "target-path": self.folder / "target",
            "log-path": self.folder / "logs",
            "profile": "shop",
            "target": "local",
            "log-level": "none",
            "log-level-file": "info",
        }
        flags = [f"--{name}={value}" for name, value in options.items()]
        error = dbtRunner().invoke([*command, *flags]).exception
        # dbt returns whatever was raised, and its command line turns Ctrl-C into Abort.
        if error and KeyboardInterrupt in (type(error), type(error.__cause__)):
            raise KeyboardInterrupt
        if error:
            raise TidegateError(f"`dbt {command[0]}` did not run: {' '.join(str(error).split())}")


def differences(before: dict[str, Rows], after: dict[str, Rows]) -> list[str]:
    """The names whose results differ."""
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def _rows(warehouse: duckdb.DuckDBPyConnection, name: str, query: str) -> Rows:
    try:
        cursor = warehouse.execute(query)
    except duckdb.Error as error:
        raise TidegateError(f"{name} cannot be queried: {str(error).splitlines()[0]}") from error
    columns = tuple((column[0], str(column[1])) for column in cursor.description)
    return Rows(columns, Counter(cursor.fetchall()))
