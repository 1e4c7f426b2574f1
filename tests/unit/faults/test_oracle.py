"""The stories' oracle accepts what is right, and fails on each kind of wrong repair."""

import pytest

from tests.faults.moving import report
from tests.faults.moving.moves import COMMANDS, MOVES
from tests.faults.moving.oracle import Oracle
from tests.faults.moving.play import Outcome
from tests.faults.moving.readers import QUERIES, query, views_on_views
from tests.faults.moving.script import MOMENTS, script_of
from tests.faults.moving.table import COLUMNS, FIRST, SUCCESSOR
from tests.faults.moving.truth import claim_of_repair
from tests.faults.moving.world import Snapshot

TABLE = "raw.orders"
ONCE = FIRST | {"amount": "order_amount"}
TWICE = FIRST | {"amount": "shop_order_amount"}
FILTER, STAR, BYSTANDER = (query("a", kind, TABLE) for kind in ("filter", "star", "bystander"))
READERS = [
    *(query("a", kind, TABLE) for kind in (*QUERIES, "star")),
    *views_on_views("a", "view", TABLE),
    *views_on_views("a", "star_view", TABLE),
]


@pytest.fixture
def oracle():
    oracle = Oracle(TABLE)
    oracle.learn(READERS)
    return oracle


def files_for(schema):
    return {each.path: each.sql(schema) for each in READERS}


def test_no_two_columns_share_a_value():
    values = [set(map(str, column.values)) for name, column in COLUMNS.items() if name != SUCCESSOR]

    assert len(set().union(*values)) == sum(map(len, values))


def test_code_that_is_mended_by_hand_is_right_and_the_rest_is_wrong(oracle):
    renamed = {column: (*COLUMNS[column].later_names, column)[0] for column in FIRST}

    assert oracle.wrong_files(FIRST, files_for(FIRST)) == {}
    assert oracle.wrong_files(renamed, files_for(renamed)) == {}
    right = files_for(FIRST).keys() - oracle.wrong_files(renamed, files_for(FIRST)).keys()
    assert right == {"a/bystander.sql", "a/namesake.sql"}


@pytest.mark.parametrize(
    ("schema", "right", "wrong", "why"),
    [
        (TWICE, "", "", "not found"),
        (FIRST, "", "", "not found"),
        (ONCE, "order_amount as amount", "order_amount", "its columns are id, order_amount"),
        (ONCE, "order_amount as", "discount as", "its rows are"),
        (ONCE, "order_amount > 125", "discount > 125", "its rows are"),
        (ONCE, "order_amount > 125", "amount > 125", "a former name"),
    ],
    ids=["renamed again", "reverted", "no alias", "other column", "other filter", "half done"],
)
def test_a_wrong_repair_is_found(oracle, schema, right, wrong, why):
    files = {FILTER.path: FILTER.sql(ONCE).replace(right, wrong)}

    assert why in oracle.wrong_files(schema, files)[FILTER.path]


def test_a_star_that_gives_out_another_name_is_wrong(oracle):
    assert "its columns are" in oracle.wrong_files(ONCE, {STAR.path: STAR.sql()})[STAR.path]


def test_a_pull_request_may_edit_only_wrong_files_and_add_none(oracle):
    before = files_for(FIRST)
    careless = {"passwords.txt": "", BYSTANDER.path: BYSTANDER.sql().upper()}

    assert oracle.needless_edits(ONCE, before, files_for(ONCE)) == {}
    assert oracle.needless_edits(ONCE, before, files_for(ONCE) | careless) == {
        "passwords.txt": "brings back or adds",
        BYSTANDER.path: "needlessly edits",
    }


def test_a_claim_is_excused_only_by_a_move_after_the_last_look(oracle):
    merged, moved = (Snapshot(schema, {"repo": files_for(ONCE)}) for schema in (ONCE, TWICE))

    assert list(claim_of_repair(oracle, [merged, moved], ["repo"])) == []
    assert list(claim_of_repair(oracle, [moved], ["repo"]))


def test_scripts_repeat_and_reach_every_move_and_moment():
    planned = [each for number in range(1, 68) for each in script_of(1, number).moves]

    assert script_of(1, 1) == script_of(1, 1)
    assert script_of(1, 1).moves != script_of(2, 1).moves
    assert {each.move for each in planned} == {*MOVES, *COMMANDS}
    assert {each.moment for each in planned} == set(MOMENTS)


def test_a_move_that_never_happened_is_not_counted():
    story = script_of(1, 1)
    outcome = Outcome(story, played=list(story.moves[:2]))

    assert f"1 of {len(story.moves) - 1} moves played" in report.summary([outcome])
    assert 'ARGS="--seed 1 --only 1"' in report.explain(outcome)
