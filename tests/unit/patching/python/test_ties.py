"""What ties a module to the table. `# !` marks a line that is handed over, and `# ?` a note."""

import pytest

from tests.unit.patching.python.marked import check_marks

TOTAL = 'def total(con, table):\n    return con.execute(f"select sum(amount) from {table}")'
NEWEST = 'def newest(con, s, t, c):\n    return con.execute(f"select max({c}) from {s}.{t}")'
FROM = 'run(f"select amount from {{{}}}")'
SOURCES = "sources:\n  - name: raw\n    tables:\n      - name: orders\n"
CONFIGURED = "cfg = yaml.safe_load(open(path))\nrun(f\"select amount from {cfg['input']}\")"

HELPERS = {
    "no caller": {"lib.py": NEWEST, "dbt/models/sources.yml": SOURCES},
    "names the column": {"lib.py": TOTAL + "  # ?"},
    "imported from outside": {"a.py": 'from x import T\nrun(f"select amount from {T}")  # ?'},
    "called with another table": {
        "lib.py": TOTAL + "  # ?",
        "a.py": 'from lib import total\ntotal(c, "raw.refunds"), total(c, "old.orders")',
    },
    "called with the table": {
        "lib.py": TOTAL + "  # !",
        "a.py": 'import lib\nlib.total(c, "raw.orders")',
    },
    "another function is called": {
        "lib.py": TOTAL + '  # ?\ndef count(t):\n    run(f"select count(*) from {t}")',
        "a.py": 'from lib import count\ncount("raw.orders")',
    },
    "through a package, a constant and a wrapper": {
        "db/__init__.py": "from .lib import total",
        "db/lib.py": TOTAL + "  # !",
        "names.py": 'ORDERS = "raw.orders"',
        "report.py": "from db import total as sum_\ndef show(t):\n    print(sum_(con, t))",
        "main.py": "from names import ORDERS\nfrom report import show\nshow(ORDERS)",
    },
    "the caller gives the column": {
        "lib.py": NEWEST,
        "a.py": 'from lib import newest\nnewest(c, "raw", "orders", "amount")  # !',
    },
    "the caller gives another column": {
        "lib.py": NEWEST,
        "a.py": 'from lib import newest\nnewest(c, "raw", "orders", "id")',
    },
    "an operator": {
        "ops.py": (
            "class DumpToFileOperator(Base):\n"
            "    def __init__(self, table):\n        self.table = table\n"
            '    def execute(self):\n        run(f"select amount from {self.table}")  # !'
        ),
        "dag.py": 'from ops import DumpToFileOperator\nDumpToFileOperator(table="orders")',
    },
    "a callable": {
        "lib.py": TOTAL + "  # !",
        "dag.py": 'import lib\nOp(python_callable=lib.total, op_kwargs={"table": "raw.orders"})',
    },
    "a star": {
        "lib.py": 'def rows(t):\n    return run(f"select * from {t}")  # !',
        "a.py": 'from lib import rows\nsend(rows("raw.orders"))',
    },
    "a setting": {"job/a.py": CONFIGURED + "  # !", "conf/prod.yml": "input: raw.orders"},
    "a setting for another schema": {"a.py": CONFIGURED + "  # ?", "p.yml": "input: old.orders"},
    "prose in a setting": {"a.py": CONFIGURED + "  # ?", "p.yml": "input: all the orders"},
    "an environment file": {
        "a.py": "run(f\"select amount from {os.environ['SALES']}\")  # !",
        ".env": "SALES=raw.orders",
    },
    "a caller's setting": {
        "lib.py": TOTAL + "  # !",
        "a.py": 'from lib import total\ntotal(c, read("jobs.toml")["t"])',
        "x/y/jobs.toml": 't = "raw.orders"',
    },
    "a column of another table": {
        "a.py": 'run(f"select o.id from raw.orders o join s on s.id = o.id where s.{day} = 1")'
    },
    "prose": {
        "a.py": (
            '"""Reads raw.orders."""\n# from orders\nlog.info("orders")\n'
            'def f(t, orders):\n    run(f"select * from {t}", orders.amount)'
        )
    },
    "a variable of a deployment": {
        "src/a.py": FROM.format("os.environ['SRC_TABLE']") + "  # !",
        "src/b.py": FROM.format("os.getenv('SALES')") + "  # !",
        "src/c.py": FROM.format("os.environ['OLD_TABLE']") + "  # ?",
        "ops/Dockerfile": "ENV SRC_TABLE=raw.orders\nENV OLD_TABLE=old.orders",
        "ops/k8s/job.yml": "env:\n  - name: SALES\n    value: raw.orders",
    },
    "a framework's settings": {
        "app/a.py": FROM.format("settings.SALES_TABLE") + "  # !",
        "app/b.py": FROM.format("settings.TABLE_NAME") + "  # ?",
        "site/settings.py": 'SALES_TABLE = "raw.orders"',
        "other/job.py": 'TABLE_NAME = "raw.orders"',
    },
    "a getter": {
        "names.py": 'def source():\n    return "raw.orders"',
        "a.py": "from names import source\n" + FROM.format("source()") + "  # !",
    },
    "settings that another module loads": {
        "x/y/app.yaml": "tables:\n  sales: raw.orders\n  people: raw.users",
        "src/config.py": 'CFG = load("x/y/app.yaml")',
        "src/a.py": "from config import CFG\n" + FROM.format("CFG['sales']") + "  # !",
        "src/b.py": "from config import CFG\n" + FROM.format("CFG['people']") + "  # ?",
    },
    "a command": {
        "Makefile": "a:\n\tpython a.py --table raw.orders\n\tpython b.py --table raw.b",
        "a.py": FROM.format("sys.argv[2]") + "  # !",
        "b.py": FROM.format("sys.argv[2]") + "  # ?",
    },
    "an option's default": {
        "a.py": 'p.add_argument("-t", default="raw.orders")\n' + FROM.format("args.t") + "  # !"
    },
    "named after the table": {"a.py": FROM.format("orders_table") + "  # !"},
    "a subclass": {
        "base.py": "class B:\n    def f(self):\n        " + FROM.format("self.table") + "  # !",
        "a.py": 'from base import B\nclass A(B):\n    table = "raw.orders"',
    },
    "each table of the schema": {
        "a.py": 'for t in list_tables("raw"):\n    run(f"select amount from raw.{t}")  # !'
    },
    "messages": {
        "a.py": 'log.info("Select amount from orders failed, retrying")\n'
        'show("Select an amount from orders to see more")\n'
        'raise ValueError("delete from orders where amount is null")'
    },
    "broken, with no tie": {"a.py": "print amount"},
}
TIED = {
    "attributes": 'rows = catalog.raw.orders().select("id", "amount")  # !\nrows.amount.sum()  # !',
    "attributes to the column": "db.raw.orders.amount.sum()  # !",
    "ibis": "t = con.tables.orders\nt.filter(_.amount > 1)  # !",
    "items": 'for row in wh["raw"]["orders"].all():\n    print(row["amount"])  # !',
    "metadata": 't = meta.tables["raw.orders"]\nselect(t.c.amount)  # !',
    "automap": "Order = Base.classes.orders\ns.query(Order).filter_by(amount=1)  # !",
    "reflection": 't = Table("orders", m, autoload_with=e)\nselect(t.c.amount)  # !',
    "bigquery": 'for r in client.list_rows("shop.raw.orders"):\n    print(r.amount)  # !',
    "bigquery's reference": 'r = c.dataset("raw").table("orders")\nc.list_rows(r)[0].amount  # !',
    "an operator": 'Get(dataset_id="raw", table_id="orders", selected_fields="id,amount")  # !',
    "snowpark": 'import snowpark\nsession.table(["raw", "orders"]).select("amount")  # !',
    "a pattern": 'def f(x):\n    run(f"select * from raw.orde{x}")  # !',
    "delta": 'DeltaTable.forName(spark, "raw.orders").delete("amount < 0")  # !',
    "through methods": (
        "class A:\n    def open(self):\n        self.t = self.db.orders\n"
        "    def sum(self):\n        return self.t.amount  # !"
    ),
    "pandera": 'pa.DataFrameSchema({"amount": pa.Column(int)}, name="orders")  # !',
    "pandera's class": (
        "class S(pa.DataFrameModel):\n    amount: int  # !\n"
        '    class Config:\n        name = "orders"'
    ),
    "a schema that checks the rows": (
        'class S(BaseModel):\n    amount: int  # !\n[S(**r) for r in fetch("raw.orders")]'
    ),
    "expectations": (
        'asset = source.add_table_asset(name="o", table_name="orders")\n'
        'suite.add(ExpectColumnValuesToNotBeNull(column="amount"))  # !'
    ),
    "pydantic": 'class O(BaseModel):\n    table: ClassVar = "raw.orders"\n    amount: int  # !',
    "a class's list": 'class O(Stream):\n    table_name = "orders"\n    keys = ["amount"]  # !',
    "a dict of columns": 'CHECKS = {"orders": ["amount"],  # !\n  "refunds": ["amount"]}',
    "records": (
        'run([{"table": "orders", "column": "amount"},  # !\n'
        '  {"table": "refunds", "column": "amount"}])'
    ),
    "pairs": 'MASKED = [("raw.orders", "amount"),  # !\n  ("raw.refunds", "amount")]',
    "a column's whole name": 'mask("raw.orders.amount")  # !',
    "a decorator": '@dlt.resource(name="orders")\ndef f():\n    yield pick("amount")  # !',
}
NOT_TIED = {
    "another schema's attribute": 'catalog.staging.orders().select("amount")',
    "another dataset": 'Get(dataset_id="old", table_id="orders", selected_fields="amount")',
    "another dataset's reference": 'c.list_rows(c.dataset("old").table("orders"))[0].amount',
    "a relationship": "sum(each.amount for each in customer.orders)",
    "an own list": "def f(self):\n    return self.orders[0].amount",
    "other data": "db.raw.orders.count()\nprint(payment.amount)",
    "a topic": 'def f(order):\n    publish("orders", order.amount)',
    "a page": 'render(request, "orders")\ndef f(form):\n    return form["amount"]',
    "a payload": 'data = {"orders": [{"amount": 10}]}\nprint(data["orders"][0]["amount"])',
    "a heading": 'read("raw.orders")\nshow("Total amount by day")',
    "another call of the kind": 'check("raw.orders", "id")\ncheck("raw.refunds", "amount")',
}


@pytest.mark.parametrize("files", HELPERS.values(), ids=HELPERS)
def test_a_generic_helper_needs_a_person_only_if_it_is_given_the_table(tmp_path, files):
    check_marks(tmp_path, files)


@pytest.mark.parametrize("source", (TIED | NOT_TIED).values(), ids=TIED | NOT_TIED)
def test_code_that_is_not_followed_is_handed_over_where_it_ties_the_column(tmp_path, source):
    check_marks(tmp_path, {"job.py": source})


def test_a_wildcard_over_the_table_is_a_tie(tmp_path):
    files = {"a.py": 'run("select amount from `p.raw.events_*`")  # !', "b.py": 'glob("events_*")'}
    check_marks(tmp_path, files, table="raw.events_2024", dialect="bigquery")


def test_a_table_is_followed_into_the_modules_that_import_it(tmp_path):
    files = {
        "tables.py": 'orders = Table("orders", m, autoload_with=e)\nother = Table("b", m)',
        "rows.py": 'def latest():\n    return client.list_rows("raw.orders")',
        "purge.py": 'TARGETS = [target(table="raw.orders"), target(table="raw.b")]',
        "d.py": 'from purge import TARGETS\nrun(TARGETS, "amount")',
        "a.py": "from tables import orders\nselect(orders.c.amount)  # !",
        "b.py": "from tables import other\nselect(other.c.amount)",
        "c.py": 'import rows\nfor row in rows.latest():\n    print(row["amount"])  # !',
    }
    check_marks(tmp_path, files)
