import json

import pytest

from tests.unit.patching.folders import findings, patched, write
from tidegate.code import files


def notebook(*cells):
    cells = [{"cell_type": kind, "source": text.splitlines(keepends=True)} for kind, text in cells]
    return json.dumps({"cells": cells, "metadata": {}}, indent=1)


def test_code_cells_are_patched_as_one_module(tmp_path):
    def text(projection, suffix):
        return notebook(
            ("markdown", "select amount from orders"),
            ("code", '%matplotlib inline\nT = "orders"  # é 🌊'),
            ("code", f'run(f"""select {projection}\nfrom {{T}}""")\nspark.table("orders"){suffix}'),
        )

    write(tmp_path, {"a.ipynb": text("amount", "")})
    expected = text("total as amount", '.withColumnRenamed("total", "amount")')
    assert patched(tmp_path) == {"a.ipynb": expected}


QUERY = 'df = read("select {}amount from orders")'
CELLS = {
    "automagics": ["pip install pandas\ncd ../data", "df.head?\n??np.sum\nnp.*load*?", QUERY],
    "shell": ["if x:\n    !echo it's \\\n      here\nnames = !ls\n!./run.sh", QUERY],
    "await": ["rows = await fetch()", QUERY],
    "a broken cell": ["def f(:\n  x = (", QUERY],
    "another language": ["%%bash\nfor f in *; do echo $f; done", QUERY],
    "a timed line": ["%time " + QUERY],
    "a timed value": ['df = %timeit -n 3 read("select {}amount from orders")'],
    "a captured cell": ["%%capture out\n" + QUERY],
    "a string like a magic": [
        '%load_ext x\nread("""select {}amount from orders where id\n%2=1""")'
    ],
    "sql": ["%%sql rows <<\nselect {}amount\nfrom orders", "%%sql\nselect amount from refunds"],
    "bigquery": ["# daily\n%%bigquery df --project p\nselect {}amount from orders"],
    "a line of sql": ["rows = %sql select {}amount from orders\nprint(rows)"],
    "databricks": ["%sql\nselect {}amount from orders"],
}


@pytest.mark.parametrize("cells", CELLS.values(), ids=CELLS)
def test_ipython_s_own_syntax_is_understood(tmp_path, cells):
    def text(edit):
        return notebook(*(("code", cell.replace("{}", edit)) for cell in cells))

    assert patched(write(tmp_path, {"a.ipynb": text("")})) == {"a.ipynb": text("total as ")}


def test_outputs_are_neither_counted_nor_read_nor_changed(tmp_path, monkeypatch):
    def text(edit):
        chart = {"source": "select amount from orders", "png": "A" * files.MAX_FILE_BYTES}
        cell = {"cell_type": "code", "outputs": [{"data": chart}], "source": QUERY.format(edit)}
        return json.dumps({"cells": [cell], "metadata": {"source": "x"}}, indent=1)

    assert patched(write(tmp_path, {"a.ipynb": text("")})) == {"a.ipynb": text("total as ")}
    monkeypatch.setattr(files, "MAX_NOTEBOOK_BYTES", 1 << 20)
    assert "limit of 1 MiB" in findings(tmp_path)[0][2]


def test_what_cannot_be_read_is_handed_over_if_it_ties_the_column_to_the_table(tmp_path):
    text = notebook(("code", "!psql -c 'select amount from orders'"))
    broken = notebook(("code", "read('select amount from orders'"))
    write(tmp_path, {"a.ipynb": text, "b.ipynb": text[:-9], "c.ipynb": broken})
    assert [found[:2] for found in findings(tmp_path)] == [(f"{n}.ipynb", 6) for n in "abc"]
