"""SQL in strings. `«old|new»` marks an edit; a source without one must stay as it is."""

import subprocess
import sys

import pytest

from tests.unit.patching.folders import findings, patch, patched, write
from tests.unit.patching.python.marked import check

CASES = {
    "plain": 'run("select id, «|total as »amount from orders where «amount|total» > 1")',
    "adjacent": "run('select id ' \"from orders \"\n    'where «amount|total» > 1')",
    "name split between literals": "run('select id from orders where «amo|total»' '«unt|» > 1')",
    "escapes": r'run("select\t\x69d,\n«|total as »amount from \"orders\" -- é\n")',
    "raw": r"""run(r"select id from orders where «amount|total» ~ '\d'")""",
    "quotes are escaped": r'run("select sum(«amount)|total) as \"sum(amount)\"» from orders")',
    "table constant": 'T = "raw.orders"\nrun(f"select «|total as »amount from {T} limit {n}")',
    "column constant": (
        'C = "amount"\n'
        'rows = run(f"select «|total as »{C} from orders where «{C}|total» > 1")\nrows[0][C]'
    ),
    "joined list": 'C = ["id", "«|total as »amount"]\nrun(f"select {\', \'.join(C)} from orders")',
    "list with another use": (
        'C = ["id", "amount"]\nheader(C)\n'
        'run("select " + ", ".join(C) + " from '
        '«orders|(select * rename (total as amount) from orders) as orders»")'
    ),
    "format": 'run("select «|total as »amount from {t} where id = {0}".format(x, t="orders"))',
    "percent": 'run("select «|total as »amount from %s where id %% 2 = %d" % ("orders", n))',
    "template": 'run(Template("select «|total as »amount from $t").substitute(t="orders"))',
    "wrappers": 'run(text(dedent("""\n  select «|total as »amount\n  from orders\n""").strip()))',
    "binds": 'run("select id from orders where «amount|total» > %(amount)s and id in %s", p)',
    "optional clauses": (
        "def query(low, late):\n"
        "    where = []\n"
        '    if low:\n        where.append("«amount|total» < ?")\n'
        '    if late:\n        where.append("late")\n'
        '    sql = "select id from orders"\n'
        '    if where:\n        sql += " where " + " and ".join(where)\n'
        "    return run(sql)"
    ),
    "list grown by a helper": (
        'def big(w):\n    w.append("«amount|total» > 1")\nwhere = ["true"]\nbig(where)\n'
        'run("select id from orders where " + " and ".join(where))'
    ),
    "psycopg": (
        "run(sql.SQL('select «|\"total\" as »{} from orders where {} > 1')"
        '.format(sql.Identifier("amount"), sql.Identifier("«amount|total»")))'
    ),
    "helper": 'def top(t):\n    return f"select «|total as »amount from {t}"\nrun(top("orders"))',
    "attribute": (
        'class Job:\n    table = "orders"\n    def go(self):\n'
        '        run(f"select «|total as »amount from {self.table}")'
    ),
    "logged query": 'q = "select «|total as »amount from orders"\nlog.info(f"run {q}")\nrun(q)',
    "never used here": 'QUERIES = {"amount": "select «|total as »amount from orders"}',
    "airflow": (
        "Op(sql=\"select «|total as »amount from {{ params.t }} where day = '{{ ds }}'\",\n"
        '   params={"t": "orders"})'
    ),
    "sqlmesh": (
        'from sqlmesh import model\nt = context.table("raw.orders")\n'
        'context.fetchdf(f"select «|total as »amount from {t}")'
    ),
    "another table": 'run("select amount from refunds")\nrun("select id from orders")',
    "another schema": 'S = "staging"\nrun(f"select amount from {S}.orders")',
    "prose and keys": (
        '"""Select amount from orders."""\nprint("Select an amount from orders, please")\n'
        'd = {"orders": 1, "amount": 2}\nd["amount"]  # select amount from orders'
    ),
}
HANDED_OVER = {
    "syntax error": ('run("select amount from orders")\ndef f(:\n', 2),
    "unknown columns": ('def f(c):\n    run(f"select {c} from orders")', 2),
    "unknown table": ('T = pick("orders")\nrun(f"select amount from {T}")', 2),
    "unknown schema": ('def f(s):\n    run(f"select amount from {s}.orders")', 2),
    "unknown start": ('x = 1\nrun(base("orders") + " where amount > 1")', 2),
    "two tables": ('for t in ("orders", "refunds"):\n    run(f"select amount from {t}", t)', 2),
    "buffer": ('s.write("select amount ")\ns.write("from orders")', 1),
    "shell": ("x = 1\nsystem(\"psql -c 'select amount from orders'\")", 2),
    "frame named as the table": (
        'con.register("orders", frame)\ncon.sql("select amount from orders")',
        1,
    ),
    "databricks cell": ("# MAGIC %sql\n# MAGIC select amount from orders\n", 2),
}


@pytest.mark.parametrize("source", CASES.values(), ids=CASES)
def test_edit(tmp_path, source):
    check(tmp_path, {"job.py": source})


@pytest.mark.parametrize(("source", "line"), HANDED_OVER.values(), ids=HANDED_OVER)
def test_handed_over(tmp_path, source, line):
    assert {found[1] for found in findings(write(tmp_path, {"job.py": source}))} == {line}


def test_imported_constants_are_read_but_not_edited(tmp_path):
    files = {
        "app/names.py": 'TABLE = "orders"\nCOLUMN = "amount"',
        "app/sql.py": 'QUERY = "select «|total as »amount from orders"',
        "app/main.py": "from app.sql import QUERY\nrun(QUERY, 'amount')",
        "app/job.py": (
            "from . import names\nfrom app.names import COLUMN\n"
            'run(f"select «|total as »{COLUMN} from {names.TABLE}")'
        ),
    }
    check(tmp_path, files)


def test_a_list_that_another_module_imports_keeps_its_names(tmp_path):
    wrapped = "«orders|(select * rename (total as amount) from orders) as orders»"
    query = f'C = ["id", "amount"]\nrun("select " + ",".join(C) + " from {wrapped}")'
    check(tmp_path, {"job.py": query, "report.py": "from job import C\nheader(C)"})


def test_airflow_template_with_branches_and_the_operator_s_params(tmp_path):
    template = (
        "{# amount #}select «|total as »amount from {{ params.table }} where day = '{{ ds }}'\n"
        "{% if params.big %}and «amount|total» > {{ params.low }}{% else %}and id > 1{% endif %}"
    )
    dag = 'Op(sql="sql/daily.sql", params={"table": "raw.orders"})'
    check(tmp_path, {"sql/daily.sql": template, "dag.py": dag})
    (tmp_path / "dag.py").unlink()
    write(tmp_path, {"sql/daily.sql": "select amount\nfrom {{ params.table }}"})
    assert findings(tmp_path) == []


def test_a_value_filled_in_at_run_time_makes_the_edit_checked(tmp_path):
    files = {
        "a.py": 'run(f"select amount from orders where id = {x}")',
        "b.py": 'run("select amount from orders where id = ?", x)',
    }
    assert [f.assurance for f in patch(write(tmp_path, files)).files] == ["checked", "proved"]


def test_bytes_outside_the_edit_survive(tmp_path):
    source = '# coding: latin-1\r\nif é:\r\n\trun("""select \'é\',\r\n\t%samount from orders""")'
    [file] = patch(write(tmp_path, {"a.py": (source % "").encode("latin-1")})).files
    assert file.patched == (source % "total as ").encode("latin-1")
    assert "UTF-8" in findings(tmp_path, renames=["amount:größe"])[0][2]


def test_a_swap_is_made_once(tmp_path):
    write(tmp_path, {"a.py": 'run("select amount from orders")'})
    assert "id as amount" in patched(tmp_path, renames=["amount:id", "id:amount"])["a.py"]


@pytest.mark.parametrize(
    "code",
    [
        "(" * 5000 + ")" * 5000,
        "-" * 50_000 + "1",
        "a" + ".b" * 50_000,
        "'a' " * 50_000,
        "lambda a, b: " * 5000 + "1",
        'f"{' + "(" * 5000 + ")" * 5000 + '}"',
        "1\nif a: pass\n" + "elif a: pass\n" * 5000,
        "'ab'\n" + "x = x + x\n" * 60,
    ],
    ids=lambda code: code[:8],
)
def test_code_past_a_limit_is_refused(tmp_path, code):
    write(tmp_path, {"a.py": f'run("select amount from orders")\nx = {code}\n'})
    [(_, _, reason)] = findings(tmp_path)
    assert "limit" in reason


def test_a_query_whose_names_come_from_a_settings_file_is_handed_over(tmp_path):
    job = 'for t, c in json.load(open("checks.json")):\n    run(f"select {c} from {t}")'
    write(tmp_path, {"job.py": job, "checks.json": '[["refunds", "amount"]]'})
    assert findings(tmp_path) == []
    write(tmp_path, {"checks.json": '[["orders", "amount"]]'})
    assert [found[:2] for found in findings(tmp_path)] == [("job.py", 2)]


def test_libcst_is_not_loaded_for_files_that_have_nothing_to_do_with_the_table(tmp_path):
    write(tmp_path, {"a.py": "amount = 1", "a.sql": "select amount from orders"})
    code = (
        "import sys, pathlib; from tests.unit.patching.folders import patch\n"
        "print(len(patch(pathlib.Path(sys.argv[1])).patched), 'libcst' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert output == "1 False\n"
