"""Runs a few scripts of the benchmark; the whole of it takes minutes."""

from argparse import Namespace
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.benchmarks.python_runs.corpus import read_schemas, read_scripts
from tests.benchmarks.python_runs.execution import Runner
from tests.benchmarks.python_scripts import measure

CORPUS = Path(__file__).parents[2] / "fixtures" / "python"


def test_patched_scripts_do_what_they_did_before(tmp_path):
    database = (CORPUS / "database.sql").read_text("utf-8")
    schemas = read_schemas(database)
    scripts = [script for script in read_scripts(CORPUS, schemas) if "sql_strings/" in script.name]
    with closing(Runner(database, schemas, tmp_path)) as runner:
        totals = measure(scripts[::12], runner, schemas, Namespace(no_schema=False, verbose=False))
    total = sum(totals.values(), Counter())
    assert (total["silently wrong"], total["not idempotent"]) == (0, 0)
    assert total["fixed"] >= 0.8 * total["broken"] > 0
    assert total["broad"] <= total["fixed"] / 5
