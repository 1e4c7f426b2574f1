"""The table that drifts. A schema is a dict from each column's first name to its present one."""

from datetime import date
from typing import NamedTuple

ROWS = 6


class Column(NamedTuple):
    type: str
    values: list
    """No two columns share a value, so a mix-up always shows."""
    later_names: tuple[str, ...] = ()
    """The last is so unlike the first that only a person can know."""


def _texts(prefix, kinds=ROWS):
    return [f"{prefix}{row % kinds}" for row in range(ROWS)]


COLUMNS = {
    "id": Column("integer", list(range(1, ROWS + 1))),
    "customer": Column("text", _texts("c", 3), ("customer_name", "shop_customer_name", "buyer")),
    "amount": Column(
        "numeric", [110, 120, 130, 140, 150, 160], ("order_amount", "shop_order_amount", "worth")
    ),
    "status": Column("text", _texts("s", 2), ("order_status", "last_order_status", "stage")),
    "discount": Column(
        "numeric", [26, 25, 24, 23, 22, 21], ("discount_given", "any_discount_given", "rebate")
    ),
    "placed_on": Column("date", [date(2024, 3, row + 1) for row in range(ROWS)]),
    "password_hash": Column("text", _texts("h")),
}
NEWCOMER = "password_hash"
"""Takes the place of a column of its type, with which it has nothing else in common."""
SUCCESSOR = "amount_new"
"""A loader adds it, and from then on fills it in place of `amount`."""
FIRST = {column: column for column in COLUMNS if column != NEWCOMER}
COLUMNS[SUCCESSOR] = COLUMNS["amount"]._replace(later_names=())


class MovedSchema(dict):
    """The schema of a table that has moved, and now has `suffix` after its first name."""

    def __init__(self, schema, suffix):
        super().__init__(schema)
        self.suffix = suffix


def suffix_of(schema):
    return schema.suffix if isinstance(schema, MovedSchema) else ""


def column_once_called(name):
    return next(first for first, each in COLUMNS.items() if name in (first, *each.later_names))


def types_of(schema):
    return {name: COLUMNS[column].type for column, name in schema.items()}


def flag_for(name, schema):
    """What somebody who knows the table tells `drift` of a former name."""
    now = schema.get(column_once_called(name))
    if now is None:
        return ["--drop", name]
    return [] if now == name else ["--rename", f"{name}:{now}"]
