import pytest

from tests.unit.checking.branches import PROJECT, check
from tests.unit.checking.reports import consumer, report
from tidegate.checking.outside import with_owner_names
from tidegate.checking.policy import decide
from tidegate.checking.results import Acceptance, CatalogImpact, OutsideConsumer
from tidegate.core.markdown import to_markdown
from tidegate.reports.annotations import annotations
from tidegate.reports.check import check_prose


def lines(found, *acceptances):
    return [*filter(None, to_markdown(check_prose(decide(found, None, acceptances))).split("\n"))]


def test_a_wide_change_fits_a_screen_and_leads_with_what_to_do():
    dashboards = tuple(
        OutsideConsumer(urn=f"urn:li:dashboard:(bi,{n})", name="", verdict="changes", why="")
        for n in range(2)
    )
    shown = lines(
        report(
            *(consumer(f"b{n}", "breaks", "orders") for n in range(30)),
            *(consumer(f"c{n}", "changes", "clean") for n in range(55)),
            datahub=(CatalogImpact(table="clean", outside=dashboards),),
        )
    )
    assert shown[0] == "### Do not merge yet: this branch breaks 30 consumers"
    assert shown[1].startswith("Run the check with `--fix`")
    assert shown[2].endswith("amount renamed to total and tax dropped. It breaks 30 models.")
    assert shown[3].endswith("`models/b2.sql:3` and 27 more: It uses amount.")
    assert shown[5].endswith("net redefined. It changes 55 models and 2 dashboards.")
    assert len(shown) < 10


def test_an_accepted_break_stays_visible():
    trailer = Acceptance(name="orders", reason="Nobody opens it.", commit="abc1234")
    shown = lines(report(consumer("a", "breaks", "orders")), trailer, Acceptance(name="ordres"))
    assert shown[0] == "### This branch can be merged: what it breaks has been accepted"
    assert "- `models/a.sql:3`: It uses amount." in shown
    assert "- Accepted: `orders` in commit abc1234: Nobody opens it." in shown
    assert "- Not accepted: `ordres` on the command line names nothing in this report." in shown


def test_exposures_are_counted_and_accepted_one_by_one(tmp_path):
    boards = ", ".join(f"{{name: {e}, type: dashboard, depends_on: [ref('a')]}}" for e in "xy")
    base = PROJECT | {
        "models/a.sql": "select 1 as id, 2 as n",
        "models/e.yml": f"exposures: [{boards}]",
    }
    found = check(tmp_path, base, {"models/a.sql": "select 1 as id"})
    assert lines(found)[2].endswith("n dropped. It may affect 2 dashboards.")
    assert decide(found, None, [Acceptance(name="x")]).blocks
    assert not decide(found, None, [Acceptance(name="x"), Acceptance(name="y")]).blocks


@pytest.mark.parametrize(("mode", "blocks"), [("ignore", False), ("fail", True)])
def test_what_an_added_column_does_to_stored_data_is_shown_and_can_be_accepted(
    tmp_path, mode, blocks
):
    config = f"{{{{ config(materialized='incremental', on_schema_change='{mode}') }}}}"
    base = PROJECT | {
        "models/a.sql": "select 1 as id",
        "models/b.sql": config + "select * from {{ ref('a') }}",
    }
    found = check(tmp_path, base, {"models/a.sql": "select 1 as id, 2 as extra"})
    assert lines(found)[-2].startswith("- `models/b.sql:1`: The next run ")
    assert ("`--accept a`" in lines(found)[1]) == decide(found, None).blocks == blocks
    assert not decide(found, None, [Acceptance(name="a")]).blocks


def test_annotations_count_from_the_top_and_hold_no_command():
    odd = consumer("a,b:c", "breaks", "orders", reason="100%\n::stop-commands::x")
    found = decide(report(odd, consumer("d", "changes", "clean")), None)
    error, *notices, summary = annotations(found, "shop/")
    assert error == (
        "::error file=shop/models/a%2Cb%3Ac.sql,line=3,title=tidegate breaks"
        "::100%25 ::stop-commands::x"
    )
    assert [each.partition(",")[0] for each in notices] == [
        "::notice file=shop/models/core__orders.sql",
        "::notice file=shop/models/clean.sql",
    ]
    assert summary == "Do not merge yet: this branch breaks 1 consumer."


def test_owners_outside_get_their_names_and_keep_their_urns():
    owners = ("urn:li:corpuser:8f2c", "urn:li:corpGroup:books")
    board = OutsideConsumer(urn="u", name="Sales", verdict="breaks", why="", owners=owners)
    impact = CatalogImpact(table="t", outside=(board,))
    [named] = with_owner_names(impact, {owners[0]: "Ann Lee"}).outside
    assert (named.owner_names, named.owners) == (("Ann Lee", "books"), owners)
