"""Runs a script, and observes what it prints and what it leaves in files and in the databases."""

import importlib
import io
import multiprocessing
import os
import runpy
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing, redirect_stdout
from pathlib import Path

import duckdb

from tests.benchmarks.python_runs import standins
from tests.benchmarks.python_runs.corpus import ENTRY

_FORK = multiprocessing.get_context("fork")
_TIME_LIMIT_SECONDS = 180
_LIST_TABLES = "select name from sqlite_master where type in ('table', 'view')"
_DATABASES = {"shop.db": sqlite3.connect, "shop.duckdb": duckdb.connect}
_WARM = (
    "pandas.io.sql",
    "polars",
    "pyarrow.dataset",
    "sqlalchemy.orm",
    "sqlalchemy.dialects.sqlite",
)


class Failed(str):
    """The error with which a script ended."""


class Runner:
    """Each script gets a fork of this warm process. PySpark's share one, with one session."""

    def __init__(self, database_sql, schemas, scratch):
        self._database_sql = database_sql
        self._schemas = schemas
        self._scratch = scratch
        self._spark = None
        for module in _WARM:
            importlib.import_module(module)

    def close(self):
        if self._spark:
            self._spark.terminate()

    def run(self, script, files, mutation=None):
        job = (script, files, self._databases(mutation), self._schemas, self._scratch)
        if not script.needs_spark:
            return _in_a_fork(_observe, *job)
        self._spark = self._spark or _FORK.Pool(1)
        return self._spark.apply_async(_observe, job).get(_TIME_LIMIT_SECONDS)

    def _databases(self, mutation):
        folder = self._scratch / f"databases {mutation}"
        if not folder.exists():
            folder.mkdir()
            sql = self._database_sql
            if mutation:
                sql += f'alter table {mutation.table} rename "{mutation.old}" to "{mutation.new}";'
            _in_a_fork(_build, folder, sql)
        return folder


def write_files(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, "utf-8")


def _in_a_fork(function, *arguments):
    """DuckDB and Polars start threads that a fork would lose, so the parent never calls them."""
    with _FORK.Pool(1) as pool:
        return pool.apply_async(function, arguments).get(_TIME_LIMIT_SECONDS)


def _build(folder, sql):
    with closing(sqlite3.connect(folder / "shop.db")) as connection:
        connection.executescript(sql)
    with duckdb.connect(folder / "shop.duckdb") as connection:
        connection.execute(sql)


def _observe(script, files, databases, schemas, scratch):
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        shutil.copytree(databases, folder, dirs_exist_ok=True)
        write_files(folder, files)
        if script.needs_spark:
            _load_spark(folder / "shop.db", schemas, scratch)
        given = set(folder.rglob("*"))
        printed = io.StringIO()
        with chdir(folder), redirect_stdout(printed):
            try:
                _execute(script, files)
            except Exception as error:
                return Failed(f"{type(error).__name__}: {str(error)[:160]!r}")
        written = {
            str(path.relative_to(folder)): path.read_bytes()
            for path in set(folder.rglob("*")) - given
            if path.is_file() and not path.name.startswith(tuple(_DATABASES))
        }
        database = "shop.duckdb" if script.dialect == "duckdb" else "shop.db"
        return printed.getvalue(), written, _tables(folder, database, schemas)


def _execute(script, files):
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(Path.cwd()))
    if script.is_dbt:
        standins.run_dbt_models()
    else:
        standins.install_airflow(files[ENTRY])
        runpy.run_path(str(Path(ENTRY).resolve()), run_name="__main__")


def _tables(folder, database, schemas):
    """Every table's rows, and the column names of those that the script made."""
    # The script may have left its own connection open, so read a copy.
    for path in list(folder.glob(f"{database}*")):
        shutil.copy(path, folder / f"copy-{path.name}")
    tables = {}
    with closing(_DATABASES[database](folder / f"copy-{database}")) as connection:
        for (name,) in connection.execute(_LIST_TABLES).fetchall():
            cursor = connection.execute(f'select * from "{name}"')
            names = [] if name in schemas else [column[0] for column in cursor.description]
            tables[name] = names, sorted(map(repr, cursor.fetchall()))
    return tables


def _load_spark(database, schemas, scratch):
    from pyspark.logger import PySparkLogger
    from pyspark.sql import SparkSession

    os.chdir(scratch)
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.shuffle.partitions", "1")
        .config("spark.log.level", "OFF")
        .getOrCreate()
    )
    for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        PySparkLogger.getLogger(logger).disabled = True
    with closing(sqlite3.connect(database)) as connection:
        for table in schemas:
            cursor = connection.execute(f"select * from {table}")
            names = ", ".join(column[0] for column in cursor.description)
            rows = ", ".join(f"({', '.join(map(_literal, row))})" for row in cursor)
            spark.sql(f"create or replace view {table} as select * from values {rows} t({names})")


def _literal(value):
    return "null" if value is None else f"{value}D" if isinstance(value, float) else repr(value)
