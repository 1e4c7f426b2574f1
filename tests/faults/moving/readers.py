"""The SQL that reads the table, as a person would write it for any of its schemas.

In a template, `<amount>` uses a column, `[amount]` gives it out, and `[*]` gives out all of them.
"""

import re
from typing import NamedTuple

from tests.faults.moving.table import FIRST

QUERIES = {
    "columns": "select [id], [customer], [amount], [status], [discount]\nfrom TABLE\n",
    "filter": "select [id], [amount]\nfrom TABLE\nwhere <amount> > 125 and <status> = 's1'\n",
    "hidden": "select [id]\nfrom TABLE\nwhere <discount> < 24 or <customer> = 'c0'\n",
    "totals": (
        "select [customer], sum(<amount> - <discount>) as net\nfrom TABLE\ngroup by <customer>\n"
    ),
    "join": (
        "select o.[id], c.region, o.[amount]\nfrom TABLE as o\n"
        "join raw.customers as c on c.code = o.<customer>\n"
    ),
    "nested": (
        "with everything as (select * from TABLE)\n"
        "select [status], max(<amount>) as largest\nfrom everything\ngroup by <status>\n"
    ),
    "bystander": "select [id], [placed_on]\nfrom TABLE\n",
    "namesake": "select code, amount, status\nfrom raw.customers\n",
}
STAR = "select [*]\nfrom TABLE\n"
_VIEWS = {
    "view": "select [id], [customer], [amount]\nfrom TABLE\n",
    "star_view": STAR,
}
_ON_A_VIEW = "select customer, amount\nfrom marts.{}\nwhere amount > 115\n"
_PLACEHOLDER = re.compile(r"<(\w+)>|\[(\w+|\*)\]")


class Reader(NamedTuple):
    """One file. Whatever happens, it must give what it gave on the schema it was written for."""

    path: str
    template: str
    written_for: dict = FIRST
    upstream: "Reader | None" = None

    @property
    def needs(self):
        named = {used or given for used, given in _PLACEHOLDER.findall(self.template)}
        own = set(self.written_for) if "*" in named else named
        return own | (self.upstream.needs if self.upstream else set())

    def fits(self, schema):
        """Whether it can be written for this schema at all."""
        return self.needs <= schema.keys()

    def sql(self, schema=None):
        """As it was first written, or else as a person would mend it for `schema`."""
        then, now = self.written_for, schema or self.written_for

        def given_out(column):
            return now[column] + ("" if now[column] == then[column] else f" as {then[column]}")

        def fill(found):
            if found[1]:
                return now[found[1]]
            if found[2] != "*":
                return given_out(found[2])
            return "*" if now == then else ", ".join(map(given_out, then))

        return _PLACEHOLDER.sub(fill, self.template)


def query(folder, kind, table, schema=FIRST):
    template = STAR if kind == "star" else QUERIES[kind]
    return Reader(f"{folder}/{kind}.sql", template.replace("TABLE", table), schema)


def views_on_views(folder, kind, table):
    """A view on the table, a view on that, and a query on that. Their paths sort in this order."""

    def view(step, select, upstream=None):
        template = f"create view marts.{folder}_{kind}_{step} as\n{select}"
        return Reader(f"{folder}/{kind}_{step}.sql", template, upstream=upstream)

    first = view(1, _VIEWS[kind].replace("TABLE", table))
    second = view(2, _ON_A_VIEW.format(f"{folder}_{kind}_1"), first)
    top = f"select *\nfrom marts.{folder}_{kind}_2\n"
    return [first, second, Reader(f"{folder}/{kind}_3.sql", top, upstream=second)]


def some_readers(folder, table, chance, *, affected):
    """Unless they are `affected`, none of them uses a column that ever changes."""
    if not affected:
        return [query(folder, kind, table) for kind in ("bystander", "namesake")]
    others = chance.sample([*list(QUERIES)[1:], "star"], chance.randint(1, 3))
    kind = chance.choice([None, *_VIEWS])
    views = views_on_views(folder, kind, table) if kind else []
    return [*(query(folder, each, table) for each in ("columns", *others)), *views]
