from datetime import UTC, datetime, timedelta

import pytest

from tidegate.catalog.model import Column
from tidegate.drift.places.successors import TableLife, successors_of

NOW, HOUR = datetime(2026, 3, 10, tzinfo=UTC), timedelta(hours=1)
COLUMNS = tuple(Column(name=name, type="int") for name in ("id", "amount", "customer"))


def gone(name="raw.orders", columns=COLUMNS):
    return TableLife(name, name, columns, last_seen=NOW - 24 * HOUR, last_run="mon", removed=NOW)


def new(name, created=NOW - HOUR, columns=COLUMNS, **fields):
    return TableLife(name, name, columns, created=created, **fields)


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([new("raw.sales")], "raw.sales"),
        ([new("raw.sales", NOW + 20 * HOUR, COLUMNS[::-1])], "raw.sales"),
        ([new("raw.sales"), new("raw.twin", NOW - 99 * HOUR)], "raw.sales"),
        ([new("core.orders"), new("core.refunds"), gone("raw.refunds")], "core.orders"),
        ([new("raw.sales", None, replaced_by="raw.orders")], "raw.sales"),
    ],
)
def test_the_only_table_that_appeared_with_the_same_columns_is_a_guess(others, expected):
    found = successors_of(gone(), others)
    assert (found.names, bool(found.because)) == ((expected,), True)


@pytest.mark.parametrize(
    ("old", "others", "expected"),
    [
        (gone(), [new("core.orders"), new("raw.sales")], ("core.orders", "raw.sales")),
        (gone(), [new("raw.sales"), gone("raw.refunds")], ("raw.sales",)),
        (gone(), [new("raw.orders_old")], ("raw.orders_old",)),
        (gone(), [new("archive.orders")], ("archive.orders",)),
        (gone("raw.log_202601"), [new("raw.log_202604")], ("raw.log_202604",)),
        (gone(columns=COLUMNS[:2]), [new("raw.kinds", columns=COLUMNS[:2])], ("raw.kinds",)),
    ],
)
def test_a_doubt_is_a_question(old, others, expected):
    assert successors_of(old, others) == (expected, None)


@pytest.mark.parametrize(
    "other",
    [
        new("raw.twin", NOW - 25 * HOUR),
        new("raw.twin", NOW - 23 * HOUR, first_run="mon"),
        new("raw.twin", None),
        new("raw.later", NOW + 99 * HOUR),
        new("raw.wider", columns=(*COLUMNS, Column(name="note", type="text"))),
        new("raw.texts", columns=tuple(each.replace(type="text") for each in COLUMNS)),
    ],
)
def test_a_copy_or_another_table_is_no_successor(other):
    assert successors_of(gone(), [other]) == ((), None)
