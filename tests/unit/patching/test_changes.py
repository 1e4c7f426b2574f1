"""The changes that no `patch` flag states: added, redefined and soon to be dropped columns."""

import pytest

from tests.unit.patching.folders import write
from tidegate.core.changes import Add, PlannedDrop, Redefine
from tidegate.patching.folder import patch_folder
from tidegate.patching.model import TAKES_ALL_COLUMNS, PatchRequest

SCHEMAS = {"orders": {"id": "int", "amount": "int"}, "budgets": {"id": "int", "total": "int"}}
LOAD = "import pandas as pd\ndf = pd.read_sql_table('orders', engine)\n"
TOTAL = (Add(column="total", type="int"),)


def affected(folder, name, text, changes=(), additions=()):
    request = PatchRequest(
        table="orders", changes=changes, additions=additions, dialect="duckdb", schemas=SCHEMAS
    )
    return patch_folder(write(folder, {name: text}), request).files


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sql", "select * from orders"),
        ("a.sql", "select * from orders where total > 0"),
        ("a.sql", "select count(*) from (select distinct * from orders)"),
        ("a.py", LOAD + "df.to_csv('out.csv')\n"),
    ],
)
def test_an_added_column_alters_code_that_takes_all_columns(tmp_path, name, text):
    [file] = affected(tmp_path, name, text, additions=TOTAL)
    assert [(each.reason, each.kind) for each in file.findings] == [(TAKES_ALL_COLUMNS, "star")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sql", "select id from (select * from orders)"),
        ("a.sql", "select total from orders"),
        ("a.py", LOAD + "print(df['amount'].sum())\n"),
        ("a.py", LOAD + "print(df['total'].sum())\n"),
    ],
)
def test_an_added_column_leaves_code_that_picks_columns_alone(tmp_path, name, text):
    assert affected(tmp_path, name, text, additions=TOTAL) == ()


def test_a_name_that_an_added_column_would_capture_is_qualified(tmp_path):
    sql = "select total from orders join budgets b using (id)"
    [file] = affected(tmp_path, "a.sql", sql, additions=TOTAL)
    assert file.patched == b"select b.total from orders join budgets b using (id)"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (Redefine(column="amount"), "Column amount redefined: this use affects the output."),
        (
            PlannedDrop(column="amount"),
            "Column amount is to go: this use affects the output. "
            "Remove the use, or take the value from elsewhere.",
        ),
    ],
)
def test_a_finding_says_what_happens_to_the_column(tmp_path, change, reason):
    [file] = affected(tmp_path, "a.sql", "select amount from orders", changes=(change,))
    assert [each.reason for each in file.findings] == [reason]
