"""Composing schema versions, and repairing code that was written for any of them."""

import duckdb
import pytest

from tests.unit.drift.test_detection import history, stated
from tests.unit.patching.folders import write
from tidegate.core.changes import as_flags
from tidegate.core.errors import BadInput
from tidegate.drift.detection import find_drifts, locate
from tidegate.drift.origin import compose, reverted_to, with_versions
from tidegate.drift.timeline import Timeline
from tidegate.patching.merged import without_our_own
from tidegate.patching.model import FilePatch, PatchRequest
from tidegate.patching.past_schemas import patch_from_any

A, B, C = "id amount:int z", "id order_amount:int z", "id shop_order_amount:int z"
SWAP = "--rename a:b --rename b:a"


def composed(schemas, *statements, origin=0):
    """Each statement is the number of versions that DataHub had by then, and flags."""
    versions = history(*schemas)
    said = [locate(versions[:known], stated(flags)) for known, flags in statements]
    return compose(Timeline(versions, said), origin, origin + 2, said)


@pytest.mark.parametrize(
    ("schemas", "statements", "flags"),
    [
        ([A, B, C], [], "--rename amount:shop_order_amount"),
        ([A, B, A], [], ""),
        ([A, B, "", A], [], ""),
        ([A, "id z", A], [], ""),
        ([A, B, "id z"], [], "--drop amount"),
        ([A, B, "id order_amount:text z"], [], "--rename amount:order_amount --retype amount:text"),
        ([A, "id amount:text z", A], [], ""),
        (
            ["id qty x mail", "id quantity x mail_to", "id qty x mail_to"],
            [],
            "--rename mail:mail_to",
        ),
        (
            ["id qty x fax", "id quantity x"],
            [(2, "--drop fax")],
            "--rename qty:quantity --drop fax",
        ),
        (["id fax", "id tier", "id fax"], [], ""),
        (["id fax", "id tier", "id fax"], [(2, "--rename fax:tier")], ""),
        (["id fax", "id tier", "id rank"], [(3, "--rename fax:rank")], "--rename fax:rank"),
        (["id a", "id a b", "id b"], [(3, "--rename a:b")], "--rename a:b"),
        (["id a", "id", "id b"], [(3, "--rename a:b")], "--rename a:b"),
        ([A, B], [(2, "--drop amount")], "--drop amount"),
        (
            [A, B],
            [(2, "--drop amount"), (2, "--rename amount:order_amount")],
            "--rename amount:order_amount",
        ),
        (["id", "id qty z", "id quantity z"], [], "--rename qty:quantity"),
        (
            ["s:x s.qty", "s_a:x s_a.qty", "s_a:x s_a.quantity"],
            [],
            "--rename s:s_a --rename s.qty:s_a.quantity",
        ),
        # Ahead of the ingestion.
        ([A], [(1, "--rename amount:total")], "--rename amount:total"),
        ([A, f"{A} note"], [(1, "--rename amount:total")], "--rename amount:total"),
        ([A, "id total:int z", A], [(1, "--rename amount:total")], ""),
        ([A, B], [(1, "--rename amount:total")], "--rename amount:order_amount"),
        ([A, B], [(2, "--rename order_amount:sum")], "--rename amount:sum"),
        # A swap may show in DataHub before it is stated, afterwards, or never.
        (["a b"], [(1, SWAP)], SWAP),
        (["a:int b", "b:int a"], [(2, SWAP)], SWAP),
        (["a:int b", "b:int a"], [(1, SWAP)], SWAP),
    ],
)
def test_versions_are_composed(schemas, statements, flags):
    found = composed(schemas, *statements)
    assert (as_flags(found.changes), found.ambiguities) == (flags, ())


def test_a_doubt_is_carried_to_todays_names_until_flags_settle_it():
    schemas = [A, B, "id x:int y:int z"]
    [doubt] = composed(schemas).ambiguities
    assert (doubt.column, set(doubt.candidates)) == ("amount", {"x", "y"})
    for flags in ("--rename amount:y", "--rename order_amount:y"):
        settled = composed(schemas, (3, flags))
        assert (as_flags(settled.changes), settled.ambiguities) == ("--rename amount:y", ())
        assert as_flags(settled.past[1].changes) == "--rename order_amount:y"


def test_a_chain_is_a_guess_unless_a_person_has_stated_it():
    assert composed([A, B, C], (2, "--rename amount:order_amount")).changes[0].inferred_because
    assert (
        not composed([A, B, C], (3, "--rename amount:shop_order_amount"))
        .changes[0]
        .inferred_because
    )


def test_a_rename_onto_a_column_that_was_added_later_is_refused():
    with pytest.raises(BadInput, match="'b' is another column"):
        locate(history("id a", "id a b"), stated("--rename a:b"))


def test_case_counts_where_the_platform_says_so():
    versions = [e.replace(case_sensitive=True) for e in history("id Amount z", "id amount z")]
    assert as_flags(find_drifts(versions)[0].changes) == "--rename Amount:amount"
    for known in (versions, versions[:1]):
        drift = locate(known, stated("--rename Amount:amount"))
        found = compose(Timeline(known, [drift]), 0, 2)
        assert (drift.version, as_flags(found.changes)) == (2, "--rename Amount:amount")


def test_versions_that_datahub_has_forgotten_or_renumbered_are_kept():
    versions = history(A, B, C)
    assert with_versions(versions[:2], versions[2:]) == tuple(versions)
    assert with_versions(versions[:2], history(C)) == tuple(versions)


def repaired(folder, files, past):
    request = past[0].request(PatchRequest(table="orders", changes=(), dialect="duckdb"))
    report, _ = patch_from_any(write(folder, files), request, past[1:], honour_ignores=False)
    return report, files | {each.path: each.patched.decode() for each in report.patched}


def result(sql, schema):
    columns = ", ".join(f"{n} as {word.split(':')[0]}" for n, word in enumerate(schema.split(), 1))
    with duckdb.connect() as database:
        cursor = database.execute(f"create table orders as select {columns}; {sql}")
        return [each[0] for each in cursor.description], cursor.fetchall()


@pytest.mark.parametrize(("added", "statuses"), [("", []), ("-- checked\n", ["manual"])])
def test_a_merged_repair_of_reused_names_is_never_made_twice(tmp_path, added, statuses):
    schemas = ["id amount cost z", "id total cost z", "id total amount z", "id cost amount z"]
    flags = ["--rename amount:total", "--rename cost:amount", "--rename total:cost"]
    past = composed(schemas, *enumerate(flags, 2)).past
    sql = "select sum(total) as s, max(amount) as c from orders\n"
    offered, merged = repaired(tmp_path, {"a.sql": sql}, past)
    assert result(merged["a.sql"], schemas[-1]) == result(sql, schemas[2])

    again, _ = repaired(tmp_path, {"a.sql": merged["a.sql"] + added}, past)

    assert again.patched, "the repaired file looks like one for the first schema"
    assert [e.status for e in without_our_own(again, offered, tmp_path, past).files] == statuses


@pytest.mark.parametrize("today", [A, C])
def test_a_star_whose_repair_was_reverted_keeps_its_first_columns(tmp_path, today):
    files = {"reverted.sql": "select * from orders\n", "new.sql": "select * from orders -- new\n"}
    timeline = Timeline(history(A, B, today), [])
    merged = FilePatch(path="moved.sql", status="patched", original=files["reverted.sql"].encode())
    originals = reverted_to(timeline, 1, {2: [merged]})

    _, patched = repaired(tmp_path, files, (*compose(timeline, 1, 3).past, *originals))

    assert result(patched["reverted.sql"], today) == result(files["reverted.sql"], A)
    assert result(patched["new.sql"], today) == result(files["new.sql"], B)


MIXED = {
    "old.sql": "select id, amount, z from orders where amount > 0",
    "merged.sql": "select id, order_amount as amount, z from orders where order_amount > 0",
    "star.sql": "select * from orders",
    "starred.sql": "select * rename (order_amount as amount) from orders",
    "both.sql": "select amount from orders;\nselect id, order_amount as amount, z from orders",
    "alias.sql": "-- order_amount\nselect * from orders as order_amount",
}


@pytest.mark.parametrize("today", [C, A])
def test_code_for_any_version_ends_on_todays_and_stays_there(tmp_path, today):
    past = composed([A, B, today]).past
    report, files = repaired(tmp_path, MIXED, past)

    assert not report.manual
    for sql in files.values():
        assert result(sql, today) == (["id", "amount", "z"], [(1, 2, 3)])
    assert not repaired(tmp_path, files, past)[0].files
    if today == A:
        assert [each.path for each in report.files] == ["both.sql", "merged.sql", "starred.sql"]
        assert files["merged.sql"] == MIXED["old.sql"]


def test_a_drop_after_a_rename_is_found_under_either_name(tmp_path):
    report, _ = repaired(tmp_path, MIXED, composed([A, B, "id z"]).past)
    assert {each.path for each in report.manual} == set(MIXED)


def test_a_name_from_before_the_origin_is_repaired_but_no_star_is_given_it(tmp_path):
    _, files = repaired(tmp_path, MIXED, composed([A, B, C], origin=1).past)
    assert result(files["old.sql"], C)[0] == ["id", "amount", "z"]
    assert result(files["star.sql"], C)[0] == ["id", "order_amount", "z"]


@pytest.mark.parametrize("origin", [0, 1])
def test_a_swap_that_is_undone_takes_its_edit_back(tmp_path, origin):
    original = {"a.sql": "select a, b from orders where a < b"}
    _, files = repaired(tmp_path, original, composed(["a b", "b a"], (2, SWAP)).past)
    assert result(files["a.sql"], "b a") == (["a", "b"], [(1, 2)])

    past = composed(["a b", "b a", "a b"], (2, SWAP), origin=origin).past
    _, files = repaired(tmp_path, files, past)
    assert result(files["a.sql"], "a b") == (["a", "b"], [(1, 2)])
    assert not repaired(tmp_path, files, past)[0].files


def unshown(schemas, *statements):
    versions = history(*schemas)
    said = [locate(versions[:known], stated(flags)) for known, flags in statements]
    return as_flags(Timeline(versions, said).unshown)


@pytest.mark.parametrize(
    ("schemas", "flags", "awaited"),
    [
        ([A, f"{A} note"], ["--rename amount:total"], "--rename amount:total"),
        ([A, B], ["--rename amount:order_amount --drop z"], "--drop z"),
        ([A], ["--rename amount:totl", "--rename amount:total"], "--rename amount:total"),
        ([A, B], ["--rename z:order_amount", "--rename amount:order_amount"], ""),
        ([A, B, A], ["--rename amount:totl"], ""),
        ([A, f"{A} note"], ["--retype amount:varchar"], "--retype amount:varchar"),
        ([A, "id amount:text z"], ["--retype amount:varchar"], ""),
    ],
)
def test_a_stated_change_is_awaited_until_it_is_shown_corrected_or_contradicted(
    schemas, flags, awaited
):
    assert unshown(schemas, *((1, each) for each in flags)) == awaited


@pytest.mark.parametrize(
    ("schemas", "correction", "today"),
    [
        ([A], [(1, "--rename amount:total")], "id total:int zone"),
        ([A, "id order_amount:int zone"], [], "id order_amount:int zone"),
    ],
)
def test_code_that_was_merged_for_a_mistyped_name_is_repaired(tmp_path, schemas, correction, today):
    typo = (1, "--rename amount:totl --rename z:zone")
    _, merged = repaired(tmp_path, {"a.sql": MIXED["old.sql"]}, composed([A], typo).past)
    past = composed(schemas, typo, *correction).past

    _, files = repaired(tmp_path, merged, past)

    assert result(files["a.sql"], today) == (["id", "amount", "z"], [(1, 2, 3)])
    assert not repaired(tmp_path, files, past)[0].files


def test_one_flag_settles_a_chain_of_two_doubts():
    found = composed(["id fax z", "id tier z", "id rank z"], (3, "--rename fax:rank"))
    assert (as_flags(found.changes), found.ambiguities) == ("--rename fax:rank", ())
    assert as_flags(found.past[1].changes) == "--rename tier:rank"


@pytest.mark.parametrize("sql", ["select * from orders", "select amount, cost from orders"])
def test_a_name_that_passes_on_after_the_first_repair_was_merged(tmp_path, sql):
    schemas = ["amount cost", "fee cost", "fee amount"]
    said = (2, "--rename amount:fee"), (3, "--rename cost:amount")
    _, merged = repaired(tmp_path, {"a.sql": sql}, composed(schemas[:2], said[0]).past)

    _, files = repaired(tmp_path, merged, past := composed(schemas, *said).past)

    assert result(files["a.sql"], schemas[-1]) == (["amount", "cost"], [(1, 2)])
    assert not repaired(tmp_path, files, past)[0].files


def test_code_that_may_mean_either_holder_of_a_name_is_not_edited(tmp_path):
    past = composed([A, B, C, f"{C} order_amount:int"]).past
    report, _ = repaired(tmp_path, {"new.sql": "select order_amount from orders"}, past)
    assert not report.patched
    assert "passed from one column to another" in report.manual[0].findings[0].reason


def test_a_file_is_repaired_from_the_version_that_has_all_its_names(tmp_path):
    said = ["--rename cost:fee", "--rename amount:cost", "--rename cost:total"]
    schemas = ["amount cost", "amount fee", "cost fee", "total fee"]
    past = composed(schemas, *enumerate(said, 2)).past
    _, files = repaired(tmp_path, {"a.sql": "select cost * 10 + fee as t from orders"}, past)
    assert result(files["a.sql"], schemas[-1]) == (["t"], [(12,)])
