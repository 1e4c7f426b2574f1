import json

from tests.unit.patching.folders import findings, patched, write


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


def test_sql_cells_and_damaged_notebooks_are_handed_over(tmp_path):
    text = notebook(("code", "%%sql\nselect amount\nfrom orders"))
    write(tmp_path, {"a.ipynb": text, "b.ipynb": text[:-9]})
    assert [found[:2] for found in findings(tmp_path)] == [("a.ipynb", 7), ("b.ipynb", 7)]
