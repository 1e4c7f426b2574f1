"""Report pages and other Markdown. The marks are explained in `marked.py`."""

import pytest

from tests.unit.patching.marked import check

USE = "select «amount|total as amount» from raw.orders"
KEPT = "select amount from raw.orders"


def fenced(info, code):
    return f"The amount from orders.\n\n```{info}\n{code}\n```\n"


CASES = {
    "a named query": {"pages/index.md": fenced("sql sales", USE)},
    "a named query that is shown": {
        "a.md": fenced("sales", USE) + "<Chart data={sales} y=amount />"
    },
    "parameters and other queries": {
        "pages/a.md": fenced(
            "sql one", USE + " where id = '${inputs.id}' and id > ${inputs.n.value}"
        )
        + fenced("sql two", "select amount from ${one}")
    },
    "an extract": {
        "pages/a.md": fenced("sql sales", KEPT),
        "sources/raw/orders.sql": USE,
    },
    "a cell": {"src/a.md": fenced("sql id=sales", USE)},
    "any block of a site": {"src/a.md": fenced("sql", USE), "observablehq.config.js": ""},
    "a local table": {
        "a.md": "---\nsql:\n  orders: a.csv\n---\n" + fenced("sql", "select amount from orders")
    },
    "a chunk": {"a.qmd": fenced("{sql}", f"#| connection: db\n{USE} where id = ?id")},
    "a chunk with options": {"a.Rmd": fenced("{sql, connection=db}", USE).replace("\n", "\r\n")},
    "a chunk that is not run": {"a.Rmd": fenced("{sql eval=FALSE}", f"†{KEPT}")},
    "chunks of R": {
        "a.Rmd": fenced("{r}", 'o <- tbl(con, "orders")') + fenced("{r}", "‼sum(o$amount)")
    },
    "a component": {"a.mdx": f'Text\n\n<Query sql="‼{KEPT}" />'},
    "an example": {
        "docs/a.md": fenced('sql title="Sales"', f"†{KEPT}"),
        "README.md": fenced("sql", KEPT),
    },
    "an example with a flag": {"docs/a.md": fenced("sql showLineNumbers", f"†{KEPT}")},
}


@pytest.mark.parametrize("name", CASES)
def test_rename(tmp_path, name):
    check(tmp_path, CASES[name])


def test_a_drop_is_handed_over(tmp_path):
    check(tmp_path, {"pages/a.md": fenced("sql a", f"‼{KEPT}")}, renames=(), drops=["amount"])
