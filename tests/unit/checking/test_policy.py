import pytest

from tests.unit.checking.reports import consumer, report
from tidegate.checking.policy import acceptances_in, decide
from tidegate.checking.results import Acceptance, CatalogImpact, OutsideConsumer

MIXED = report(
    consumer("broken", "breaks", "orders"),
    consumer("twice", "breaks", "orders", "clean"),
    consumer("risky", "unknown", "orders", at_risk=True),
    consumer("opaque", "unknown", "clean"),
    consumer("altered", "changes", "clean"),
)


def blocking(fail_on=None, *names):
    decided = decide(MIXED, fail_on, [Acceptance(name=each) for each in names])
    return [each.builds[0] for each in decided.consumers if each.blocks]


@pytest.mark.parametrize(
    ("fail_on", "number"), [("breaks", 2), (None, 3), ("unknown", 4), ("changes", 5)]
)
def test_each_threshold_blocks_more(fail_on, number):
    assert blocking(fail_on) == ["broken", "twice", "risky", "opaque", "altered"][:number]


@pytest.mark.parametrize(
    ("names", "left"),
    [
        (["ORDERS"], ["twice"]),
        (["core__orders", "clean"], []),
        (["orders.amount"], ["broken", "twice", "risky"]),
        (["orders.amount", "orders.tax"], ["twice"]),
        (["broken", "models/risky.sql"], ["twice"]),
        (["order"], ["broken", "twice", "risky"]),
    ],
)
def test_a_break_is_accepted_by_its_own_name_or_by_those_of_all_its_causes(names, left):
    assert blocking(None, *names) == left


def test_a_trailer_needs_a_reason():
    message = (
        "Drop tax\n\nTidegate-Accept: orders: the report is retired\r\n"
        "tidegate-accept: clean\nSee Tidegate-Accept: twice for more\n"
    )
    decided = decide(MIXED, None, acceptances_in({"abc1234": message}))
    assert [(each.name, each.reason, each.applies) for each in decided.acceptances] == [
        ("orders", "the report is retired", True),
        ("clean", "", False),
    ]
    assert (decided.verdict, decided.blocks) == ("breaks", True)


@pytest.mark.parametrize(("table", "blocks"), [("orders", True), ("clean", False)])
def test_what_datahub_cannot_decide_blocks_only_where_something_is_taken_away(table, blocks):
    chart = OutsideConsumer(urn="urn:li:chart:(bi,1)", name="Sales", verdict="unknown", why="")
    for impact in ({"doubt": "No answer."}, {"outside": (chart,)}):
        found = report(datahub=(CatalogImpact(table=table, **impact),))
        assert (found.verdict, decide(found, None).blocks) == ("unknown", blocks)
        assert not decide(found, None, [Acceptance(name=table)]).blocks
