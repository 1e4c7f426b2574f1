from functools import partial
from pathlib import Path

import pytest

from tidegate.code.ddl.schema import replay
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.sql.script import read_script


@pytest.mark.parametrize(
    ("name", "is_dropped"), [("orders", True), ("shop.raw.orders", True), ("mart.orders", False)]
)
def test_a_drop_takes_the_table_that_its_name_may_mean(name, is_dropped):
    sql = f"create table raw.orders (id int); drop table if exists {name};"
    parse = partial(read_script, dialects=rules_to_try("postgres"), mention=None)
    assert replay({Path("a.sql"): sql}, parse).tables["raw", "orders"].is_dropped is is_dropped
