"""Which removed and added columns are taken for one, and which are left to a person."""

from pathlib import Path

import pytest

from tidegate.catalog.model import Column, SchemaVersion
from tidegate.core.changes import Ambiguity, Drop
from tidegate.drift.detection import find_drifts
from tidegate.drift.questions import how_to_settle

LABELLED = [
    line.split()
    for line in Path(__file__).with_name("labelled_renames.txt").read_text().splitlines()
    if line and not line.startswith("#")
]


def drift_of(before, after):
    def column(each):
        return each if isinstance(each, Column) else Column(name=each, type="text")

    schemas = enumerate((before, after), 1)
    (drift,) = find_drifts(
        [SchemaVersion(version=n, columns=tuple(map(column, names))) for n, names in schemas]
    )
    return drift


def renames(drift):
    return {each.column: each.new_name for each in drift.changes if each.kind == "rename"}


def is_inferred(old, new, descriptions=("", "")):
    pair = zip((old, new), descriptions, strict=True)
    old, new = (Column(name=name, type="text", description=text) for name, text in pair)
    return bool(renames(drift_of(["a", old, "z"], ["a", new, "z"])))


def wrong(label, descriptions=("", ""), *, backwards=False):
    pairs = [pair[::-1] if backwards else pair for given, *pair in LABELLED if given == label]
    return [pair for pair in pairs if is_inferred(*pair, descriptions) != (label == "same")]


def test_the_labelled_pairs_are_judged_as_labelled():
    assert len(LABELLED) > 200
    assert wrong("same") == wrong("other") == wrong("other", backwards=True) == []


def test_a_shared_description_yields_only_to_names_that_say_the_values_differ():
    assert wrong("same", ("What it holds", "What it holds")) == []
    assert [old for old, _ in wrong("other", ("What it holds", "What it holds"))] == [
        *("fax", "city", "rate", "user_email", "order_id", "employer_id", "clicks")
    ]


@pytest.mark.parametrize(
    ("descriptions", "inferred"),
    [
        (("Paid, in US dollars", "Paid, in cents"), False),
        (("Paid, in USD", "Paid, in EUR"), False),
        (("Paid, in USD", "What was paid in dollars, in all"), True),
    ],
)
def test_descriptions_may_name_different_units(descriptions, inferred):
    assert is_inferred("amount", "order_amount", descriptions) == inferred


def test_position_and_type_never_suffice():
    drift = drift_of(["id", "email", "city"], ["id", "password_hash", "city"])
    assert drift.changes == ()
    assert drift.ambiguities == (Ambiguity(column="email", candidates=("password_hash",)),)


def test_each_unit_finds_its_own_successor():
    drift = drift_of(["id", "net_usd", "net_eur"], ["id", "order_net_eur", "order_net_usd"])
    assert renames(drift) == {"net_usd": "order_net_usd", "net_eur": "order_net_eur"}


def test_the_question_says_what_the_names_show():
    drift = drift_of(["id", "amount_usd"], ["id", "amount_eur"])
    assert how_to_settle(drift.ambiguities, drift.changes).endswith(
        "For amount_usd: --rename amount_usd:amount_eur or --drop amount_usd. "
        "By its name, amount_eur holds other values (currency)."
    )


WORDS = [
    "order",
    "customer",
    "net",
    "gross",
    "min",
    "max",
    "tax",
    "city",
    "usd",
    "eur",
    "start",
    "end",
]
WIDE = [f"{a}_{b}_{n}" for a in WORDS for b in WORDS for n in range(14)][:2000]


@pytest.mark.parametrize(
    "rename",
    [
        "src_{}".format,
        "shop_order_{}".format,
        "{}_value".format,
        "t2_{}".format,
        lambda name: name.title().replace("_", ""),
        lambda name: "src" + name.title().replace("_", ""),
    ],
)
def test_a_wide_table_is_renamed_by_one_pattern_in_any_order(rename):
    drift = drift_of(WIDE, sorted(map(rename, WIDE)))
    assert renames(drift) == {name: rename(name) for name in WIDE}


def test_a_pattern_leaves_a_drop_a_drop():
    drift = drift_of(
        ["fax", "id", *(f"stg_{n}" for n in WIDE)], ["id", *(f"src_{n}" for n in WIDE)]
    )
    assert (len(renames(drift)), drift.changes[0]) == (2000, Drop(column="fax"))


@pytest.mark.parametrize("width", [20, 200, 301, 2000])
@pytest.mark.parametrize(("old", "new"), [("a{}", "b{}"), ("m{}_usd", "m{}_eur")])
def test_many_undecided_columns_stay_few_words_and_none_is_a_drop(width, old, new):
    drift = drift_of(*([form.format(n) for n in range(width)] for form in (old, new)))

    assert (drift.changes, len(drift.ambiguities)) == ((), width)
    assert all(new.format(n) in each.candidates for n, each in enumerate(drift.ambiguities))
    assert sum(len(each.candidates) for each in drift.ambiguities) <= max(width, 300)
    question = how_to_settle(drift.ambiguities, ())
    assert len(question) < 1500
    assert f"For {width - 5:,} more columns" in question


def test_a_column_that_was_not_compared_with_all_is_not_called_dropped():
    before = [Column(name=f"a{n}", type="int") for n in range(301)]
    drift = drift_of([*before, "id"], ["id", *(f"b{n}" for n in range(301))])
    assert (drift.changes, len(drift.ambiguities)) == ((), 301)


@pytest.mark.parametrize(
    "pair",
    ["salary salary_currency", "email email_opt_in", "phone phone_ext", "address ip_address"],
)
def test_a_column_that_only_tells_about_another_is_no_rename_of_it(pair):
    old, new = pair.split()
    assert not drift_of(["id", old], ["id", new]).changes
