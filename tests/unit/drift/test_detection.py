import pytest

from tidegate.catalog.model import Column, SchemaVersion
from tidegate.core.changes import Retype, as_flags, parse_changes
from tidegate.core.errors import BadInput
from tidegate.drift.detection import find_drifts, locate, undone_changes


def history(*schemas):
    """Each schema is words of the form name[:type[:description]]."""

    def column(word):
        name, kind, description = [*word.split(":"), "", ""][:3]
        return Column(name=name, type=kind or "text", description=description)

    return [
        SchemaVersion(version=number, columns=tuple(map(column, schema.split())))
        for number, schema in enumerate(schemas, 1)
    ]


def stated(flags):
    words = flags.split()
    pairs = list(zip(words[::2], words[1::2], strict=True))
    kinds = ("--rename", "--drop", "--retype")
    return parse_changes(*([value for flag, value in pairs if flag == kind] for kind in kinds))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("id email", "id email phone"),
        ("id email", "email id"),
        ("id email::old", "id email::new"),
        ("id:int email:varchar(9)", "ID:INTEGER EMAIL:VARCHAR(9)"),
        ("id:unknown", "id:int"),
        ("a:struct<b> a.b", "a:struct<b,c> a.b a.c"),
        ("id email", ""),
    ],
)
def test_harmless_versions_are_no_drift(before, after):
    assert find_drifts(history(before, after, after or before)) == ()


@pytest.mark.parametrize(
    ("before", "after", "flags"),
    [
        ("id amount:int z", "id amt:int z", "--rename amount:amt"),
        ("id cust_email", "id contact_email", "--rename cust_email:contact_email"),
        ("id qty:int z", "id z quantity:int", "--rename qty:quantity"),
        ("id firstName z", "FIRST_NAME ID Z", "--rename firstName:FIRST_NAME"),
        ("id größe z", "id z größe_cm", "--rename größe:größe_cm"),
        ("id a::Postcode z", "id z b::Postcode", "--rename a:b"),
        ("id email z", "id email_address tier z", "--rename email:email_address"),
        (
            "id first_name last_name",
            "id buyer_last_name buyer_first_name",
            "--rename first_name:buyer_first_name --rename last_name:buyer_last_name",
        ),
        (
            "id price:decimal(9,2)",
            "id list_price:bigint",
            "--rename price:list_price --retype price:bigint",
        ),
        ("id:int fax z", "id:bigint z", "--retype id:bigint --drop fax"),
        ("id ID", "id", "--drop ID"),
        ("a:s a.zip a.city", "a:s a.postcode a.city", "--rename a.zip:a.postcode"),
        ("addr:s addr.zip z", "address:s address.zip z", "--rename addr:address"),
        ("id a:s a.zip a.city", "id", "--drop a"),
        # A drop and an addition that have nothing to do with each other.
        ("id fax z", "id z tier", "--drop fax"),
        ("id fax z", "id score:int z", "--drop fax"),
        ("id fax::Fax z", "id tier::Loyalty z", "--drop fax"),
        ("id created_at:date z", "id z shipped_at:date", "--drop created_at"),
        ("id discount:int z", "id z discount_code", "--drop discount"),
        ("a:s a.zip a.y b:s b.x", "a:s a.y b:s b.x b.zip", "--drop a.zip"),
    ],
)
def test_changes_are_found(before, after, flags):
    versions = history(before, after)
    (drift,) = find_drifts(versions)
    assert (as_flags(drift.changes).replace("'", ""), drift.ambiguities) == (flags, ())
    located = locate(versions, stated(flags)[::-1])
    assert (located.version, as_flags(located.changes)) == (2, as_flags(drift.changes))
    assert located.columns_before == drift.columns_before == versions[0].columns


@pytest.mark.parametrize(
    ("before", "after", "choices"),
    [
        ("id a b z", "id x y z", {"a": ("x", "y"), "b": ("x", "y")}),
        ("id amount:int z", "id total:int z", {"amount": ("total",)}),
        ("a b c d e", "a x c y e", {"b": ("x",), "d": ("y",)}),
        ("id price:decimal(9,2)", "id price_cents:bigint", {"price": ("price_cents",)}),
        ("id a b z", "id x z", {"a": ("x",), "b": ("x",)}),
        ("id email z", "id work_email z home_email", {"email": ("work_email", "home_email")}),
        ("id email z", "id contact z email_domain", {"email": ("email_domain", "contact")}),
        ("id fax", "id tier", {"fax": ("tier",)}),
        ("id billing_city z", "id z shipping_city", {"billing_city": ("shipping_city",)}),
        ("id a::TBD b::TBD z", "id x::TBD y::TBD z", {"a": ("x", "y"), "b": ("x", "y")}),
    ],
)
def test_doubt_is_left_to_a_person(before, after, choices):
    (drift,) = find_drifts(history(before, after))
    assert drift.changes == ()
    assert {each.column: each.candidates for each in drift.ambiguities} == choices


def test_an_inferred_rename_gives_its_reason():
    (drift,) = find_drifts(history("id email z", "id email_address z"))
    assert drift.changes[0].inferred_because == (
        "email_address appeared as email disappeared, "
        "with a similar name, the same position and the same type"
    )


def test_losing_the_last_field_of_a_struct_is_a_drop():
    (drift,) = find_drifts(history("a:struct a.zip", "a:struct"))
    assert as_flags(drift.changes) == "--drop a.zip"


def test_a_prefix_on_every_column_is_a_rename_of_each():
    before, after = (" ".join(f"{prefix}_{n}" for n in range(2000)) for prefix in ("a", "new_a"))
    (drift,) = find_drifts(history(before, after))
    assert [change.kind for change in drift.changes] == ["rename"] * 2000


def test_the_same_rename_later_is_another_version():
    versions = history("id a z", "id b z", "id a z", "id b z", "id b z more")
    assert [drift.version for drift in find_drifts(versions)] == [2, 3, 4]
    assert locate(versions[:2], stated("--rename a:b")).version == 2
    assert locate(versions, stated("--rename a:b")).version == 4


@pytest.mark.parametrize(
    ("schemas", "typed", "version", "spelt"),
    [
        (["ID MAIL", "ID EMAIL"], "--rename mail:email", 2, "--rename MAIL:EMAIL"),
        (["id mail", "id mail x"], "--rename MAIL:email", 3, "--rename mail:email"),
        (["id old", "id old new", "id new"], "--rename old:new", 3, "--rename old:new"),
        (["id old", "id", "id new"], "--rename old:new", 2, "--rename old:new"),
        (["a b", "b c"], "--rename b:c --rename a:b", 2, "--rename a:b --rename b:c"),
        (["a b c", "b c", "c"], "--drop b --drop a", 3, "--drop a --drop b"),
        (["a:int", "a:CHAR(9)", "a:CHAR(9) b"], "--retype A:char", 2, "--retype 'a:CHAR(9)'"),
        ([], "--drop a", 1, "--drop a"),
    ],
)
def test_stated_changes_are_placed_and_respelt(schemas, typed, version, spelt):
    drift = locate(history(*schemas), stated(typed))
    assert (drift.version, as_flags(drift.changes)) == (version, spelt)


def test_a_change_that_is_not_shown_yet_starts_from_the_latest_schema():
    versions = history("id:smallint", "id:int")
    drift = locate(versions, stated("--retype id:bigint"))
    assert drift.changes == (Retype(column="id", new_type="bigint", old_type="int"),)
    assert (drift.version, drift.columns_before) == (3, versions[-1].columns)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--drop emial", "Did you mean 'email'"),
        ("--drop zzz", "Its columns are: id, email_address"),
        ("--rename email:email_adress", "Did you mean 'email_address'"),
        ("--rename email:id", "'id' is another column"),
        ("--rename id:ID", "only the case"),
        ("--retype email:int", "add --rename"),
        ("--retype id:TEXT", "text in every version"),
    ],
)
def test_stated_changes_that_cannot_be_are_refused(flags, message):
    with pytest.raises(BadInput, match=message):
        locate(history("id email", "id email_address"), stated(flags))


@pytest.mark.parametrize(
    ("schemas", "flags", "undone"),
    [
        (["id a", "id b", "id a"], "--rename a:b", "--rename a:b"),
        (["id a", "id b", "id a", "id a z"], "--rename a:b --drop id", "--rename a:b"),
        (["id a", "id", "id a"], "--drop a", "--drop a"),
        (["id a", "id b", "id a"], "--rename a:c", ""),
        (["id a", "id b", "id a", "id b"], "--rename a:b", ""),
        (["id a", "id a z"], "--rename a:b", ""),
        (["id a b", "id a b z"], "--rename a:b --rename b:a", ""),
    ],
)
def test_a_flag_for_what_was_made_and_undone_is_out_of_date(schemas, flags, undone):
    assert as_flags(undone_changes(history(*schemas), stated(flags))) == undone
