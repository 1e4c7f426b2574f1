"""Frames and table definitions. `«old|new»` marks an edit."""

import pytest

from tests.unit.patching.folders import findings, write
from tests.unit.patching.python.marked import check

PANDAS = '«|.rename(columns={"total": "amount"})»'
SPARK = '«|.withColumnRenamed("total", "amount")»'
CASES = {
    "pandas": f'df = pd.read_sql_table("orders", con, schema="raw"){PANDAS}\ndf.amount.sum()',
    "queried by its variable's name": (
        f'df = pd.read_sql_table("orders", con){PANDAS}\n'
        'print(len(df), duckdb.sql("select sum(amount) from df"))'
    ),
    "columns change case": (
        'df = pd.read_sql_table("orders", con)'
        '«|.rename(columns={"total": "amount", "TOTAL": "AMOUNT"})»\n'
        'df.columns = df.columns.str.upper()\ndf["AMOUNT"]'
    ),
    "rows that give other columns": (
        'for _, row in pd.read_sql_table("orders", con).iterrows():\n    print(row["id"])'
    ),
    "rows passed on whole": (
        f'for _, row in pd.read_sql_table("orders", con){PANDAS}.iterrows():\n    print(row)'
    ),
    "passed on whole": f'save(pd.read_sql("orders", con){PANDAS})',
    "options": f'save(pd.read_sql_table("orders", con, columns=["id", "«amount|total»"]){PANDAS})',
    "index": (
        'save(pd.read_sql_table("orders", con, index_col="«amount|total»")'
        '«|.rename_axis(index={"total": "amount"})»)'
    ),
    "star": f'save(pd.read_sql("select * from orders where «amount|total» > 1", con){PANDAS})',
    "polars": 'save(pl.read_database("select * from orders", c)«|.rename({"total": "amount"})»)',
    "spark": f'T = "raw.orders"\nspark.read.table(T){SPARK}.filter("amount > 1").count()',
    "jdbc": f'save(spark.read.format("jdbc").option("dbtable", "orders").load(){SPARK})',
    "duckdb": f'import duckdb\nsave(con.table("orders").df(){PANDAS})',
    "the new name is made here": (
        f'df = pd.read_sql_table("orders", con){PANDAS}\ndf["total"] = 1\nsave(df)'
    ),
    "qualified": f'spark.table("orders"){SPARK}«|.alias("orders")».select("orders.amount")',
    "column from a setting": f'spark.table("orders"){SPARK}.select(cfg.column, C["a"])',
    "keyword": f'spark.table("orders"){SPARK}.filter(amount=1).select("id")',
    "suffix of a join": f'pd.read_sql("orders", c){PANDAS}.merge(b, on="id")[["amount_x"]]',
    "join without keys": f'pd.read_sql("orders", c){PANDAS}.merge(b)[["id"]]',
    "other columns of a join": 'pd.read_sql("orders", c).merge(b, on="id")[["id"]]',
    "not a session": 'import pyspark\nref = client.dataset("raw").table("orders")',
    "sql over a frame": 'orders = read_csv(f)\nduckdb.sql("select amount from orders")',
    "other columns": 'df = spark.table("orders")\ndf.where(col("id") > n).select("id").show()',
    "other columns of a star": 'df = pd.read_sql("select * from orders", c)\nsave(df[["id"]])',
    "other columns loaded": 'save(pd.read_sql_table("orders", con, columns=["id"]))',
    "another schema": 'pd.read_sql_table("orders", con, schema="staging")["amount"]',
    "renamed back by hand": (
        'df = spark.table("orders")\ndf = df.withColumnRenamed("total", "amount")\nsave(df.amount)'
    ),
    "written for the new name": 'save(pd.read_sql_table("orders", con)["total"])',
    "mapped by hand": 'class O(Base):\n    __tablename__ = "orders"\n    amount = Column("total")',
}
HANDED_OVER = {
    "chunks": ('for df in pd.read_sql_table("orders", c, chunksize=9):\n    save(df)', [1]),
    "shared list": ('C = ["amount"]\nsave(pd.read_sql_table("orders", c, columns=C)[C])', [2]),
    "several tables": ('for t in ["orders", "refunds"]:\n    save(spark.table(t))', [2]),
    "unknown reader": ('rows = read("orders")\nprint(rows["amount"], {"amount": 1})', [2]),
    "append": ('x = 1\ndf.to_sql("orders", con, if_exists="append")', [2]),
    "keys beside the table": ('Check(table="orders",\n  column_mapping={"amount": {}})', [2]),
    "keys beside a topic": ('publish("orders", {"amount": 1})', []),
}


@pytest.mark.parametrize("source", CASES.values(), ids=CASES)
def test_edit(tmp_path, source):
    check(tmp_path, {"job.py": source}, dialect="postgres")


@pytest.mark.parametrize(("source", "lines"), HANDED_OVER.values(), ids=HANDED_OVER)
def test_handed_over(tmp_path, source, lines):
    assert [found[1] for found in findings(write(tmp_path, {"job.py": source}))] == lines


def test_each_use_of_a_dropped_column_has_its_line_and_role(tmp_path):
    source = (
        'df = pd.read_sql_table("orders", con)\n'
        "df = df[df.amount > 1]\n"
        'df = df.merge(other, on="amount")\n'
        'settings = {"amount": 1}\n'
        'save(df["amount"], settings["amount"])\n'
        'run("select id from orders order by amount")'
    )
    found = findings(write(tmp_path, {"job.py": source}), renames=[], drops=["amount"])
    roles = [(line, reason.split("affects ")[1].split(".")[0]) for _, line, reason in found]
    assert roles == [(2, "a filter"), (3, "a join"), (5, "the output"), (6, "the ordering")]
