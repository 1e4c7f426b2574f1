"""A rename that changes only the case of a name, in each kind of file."""

import pytest

from tidegate.core.changes import parse_changes
from tidegate.core.errors import BadInput
from tidegate.patching.folder import patch_folder
from tidegate.patching.model import PatchRequest

FRAME = 'import pandas as pd\ndf = pd.read_sql_table("orders", db){}\nprint(df["Amount"].sum())\n'
SOURCE = "sources:\n- name: raw\n  tables:\n  - name: orders\n    columns:\n    - name: {}\n"


def patch(folder, rename, dialect="postgres", **more):
    changes = parse_changes([rename])
    return patch_folder(
        folder, PatchRequest(table="raw.orders", changes=changes, dialect=dialect, **more)
    )


@pytest.mark.parametrize(
    ("rename", "name", "before", "after"),
    [
        (
            "Amount:amount",
            "a.sql",
            'select "Amount" from orders',
            'select amount as "Amount" from orders',
        ),
        (
            "amount:Amount",
            "a.sql",
            "select amount from orders",
            'select "Amount" as amount from orders',
        ),
        (
            "Amount:amount",
            "a.py",
            FRAME.format(""),
            FRAME.format('.rename(columns={"amount": "Amount"})'),
        ),
        (
            "amount:Amount",
            "models/a.yml",
            SOURCE.format("amount"),
            SOURCE.format("Amount\n      quote: true"),
        ),
    ],
)
def test_it_is_patched_once(tmp_path, rename, name, before, after):
    if name.endswith(".yml"):
        (tmp_path / "models").mkdir()
        (tmp_path / "dbt_project.yml").write_text("name: shop\n")
    (tmp_path / name).write_text(before)
    assert [file.patched.decode() for file in patch(tmp_path, rename).files] == [after]

    (tmp_path / name).write_text(after)
    assert patch(tmp_path, rename).files == ()


@pytest.mark.parametrize(
    ("dialect", "remedies"),
    [("duckdb", []), (None, ["Give the dialect."]), ("clickhouse", ["Edit it by hand."])],
)
def test_other_dialects_ignore_it_or_hand_it_over(tmp_path, dialect, remedies):
    (tmp_path / "old.sql").write_text('select "Amount" from orders')
    (tmp_path / "new.sql").write_text('select amount as "Amount" from orders')
    files = patch(tmp_path, "Amount:amount", dialect).files
    assert [file.findings[0].reason.partition(". ")[2] for file in files] == remedies


@pytest.mark.parametrize("columns", [["Amount", "amount"], ["amount"]])
def test_a_schema_that_has_the_new_name_is_refused(tmp_path, columns):
    with pytest.raises(BadInput, match="already has a column 'amount'"):
        patch(tmp_path, "Amount:amount", schemas={"raw.orders": dict.fromkeys(columns, "int")})
