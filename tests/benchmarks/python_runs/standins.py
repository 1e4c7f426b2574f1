"""Stand-ins for Airflow and for dbt's runner of Python models. Both execute real queries."""

import re
import runpy
import sqlite3
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import duckdb
import jinja2
import pandas

_CONTEXT = {"ds": "2024-03-01", "ds_nodash": "20240301"}


class _Dag:
    def __init__(self, *args, **options):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


class _Hook:
    def __init__(self, *args, **options):
        self._connection = sqlite3.connect("shop.db", isolation_level=None)

    def get_records(self, sql, parameters=()):
        return self._connection.execute(self._bound(sql), parameters).fetchall()

    def get_pandas_df(self, sql, parameters=()):
        return pandas.read_sql(self._bound(sql), self._connection, params=parameters)

    def _bound(self, sql):
        return re.sub(r"%\((\w+)\)s", r":\1", sql).replace("%s", "?")


class _Operator:
    """Runs as soon as it is declared, and prints what it selects."""

    def __init__(self, *, sql=(), params=None, python_callable=None, **options):
        if python_callable:
            python_callable(**_CONTEXT)
        for statement in [sql] if isinstance(sql, str) else sql:
            text = Path(statement).read_text() if statement.endswith(".sql") else statement
            print(_Hook().get_records(jinja2.Template(text).render(_CONTEXT, params=params)))

    def __rshift__(self, other):
        return other


def install_airflow(source):
    """Provide what `source` imports from Airflow."""
    for path, names in re.findall(r"^from (airflow\S*) import (.+)", source, re.M):
        module = sys.modules.setdefault(path, ModuleType(path))
        for name in re.findall(r"\w+", names):
            kind = _Dag if name == "DAG" else _Hook if name.endswith("Hook") else _Operator
            setattr(module, name, kind)


def run_dbt_models():
    """As dbt-duckdb does: a source is a DuckDB relation, and the result becomes a table."""
    with duckdb.connect("shop.duckdb") as session:
        dbt = SimpleNamespace(
            config=lambda **options: None,
            source=lambda source, table: session.query(f'select * from "main"."{table}"'),
        )
        for path in sorted(Path("models").glob("*.py")):
            session.register("result", runpy.run_path(str(path))["model"](dbt, session))
            session.execute(f'create table "{path.stem}" as select * from result')
