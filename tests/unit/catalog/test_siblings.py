"""Which sibling stands for a table, and what one shows ahead of another."""

import pytest

from tests.support.datahub import dataset_urn
from tidegate.catalog.assets import Asset, as_dataset
from tidegate.catalog.model import Column, Dataset, SchemaVersion
from tidegate.catalog.sibling_schemas import ahead_of, may_be_behind
from tidegate.change.analysis import PackageRequest
from tidegate.change.migration.package import statements
from tidegate.core.changes import Drop, parse_changes
from tidegate.core.value import canonical_json
from tidegate.drift.detection import find_drifts, locate
from tidegate.drift.statements import with_stated_past
from tidegate.finops.disabling import drop_statement
from tidegate.patching.folder import patch_folder
from tidegate.patching.model import PatchRequest

POSTGRES = dataset_urn("shop.public.orders")
TRINO = dataset_urn("pg.public.orders", "trino")
UNITY = dataset_urn("main.sales.orders", "databricks")
PATH = dataset_urn("bucket/sales/orders_v2", "delta-lake")


def version(number, **types):
    return SchemaVersion(
        version=number, columns=tuple(Column(name=name, type=each) for name, each in types.items())
    )


@pytest.mark.parametrize(
    ("table", "primary", "other_names"),
    [
        (UNITY, PATH, ()),
        (POSTGRES, TRINO, ("pg.public.orders",)),
        (POSTGRES, dataset_urn("lake.pg.public.orders", "trino"), ("pg.public.orders",)),
        (TRINO, dataset_urn("pg.public.orders", "sqlmesh"), ()),
        (TRINO, dataset_urn("pg.public.orders", "dbt"), ()),
        (dataset_urn("a.b.c", "dbt"), dataset_urn("bucket/c", "s3"), ()),
    ],
)
def test_the_role_decides_whichever_is_primary(table, primary, other_names):
    dataset = as_dataset([Asset(primary, primary=True), Asset(table)])
    assert (dataset.urn, dataset.other_names) == (table, other_names)


def test_a_share_ranks_after_the_table_that_it_copies():
    share, table = (dataset_urn(f"{db}.sales.orders", "snowflake") for db in ("inbound", "prod"))
    dataset = as_dataset([Asset(share, inputs=frozenset({table}), primary=True), Asset(table)])
    assert (dataset.urn, dataset.other_names) == (table, ("inbound.sales.orders",))


def test_a_run_keyed_by_a_path_keeps_its_key_and_gets_the_name_of_the_table():
    dataset = as_dataset([Asset(PATH), Asset(UNITY)], keyed_by=PATH)
    assert (dataset.urn, dataset.table, dataset.platform) == (
        PATH,
        "main.sales.orders",
        "databricks",
    )


@pytest.mark.parametrize("platform", ["delta-lake", "s3"])
def test_no_statement_alters_or_drops_a_path(platform):
    path = as_dataset([Asset(dataset_urn("bucket/orders", platform))])
    schemas = {path.table: {"id": "int", "a": "int"}}
    request = PackageRequest(table=path.table, changes=(Drop(column="a"),), schemas=schemas)
    assert statements(request, "contract", platform) == ""
    assert drop_statement(path, is_view=False) is None


def test_stored_values_keep_their_bytes():
    dataset = Dataset(urn="u", siblings=(TRINO,), table="t", platform="p")
    assert b"names" not in canonical_json(dataset)
    assert canonical_json(version(1)) == b'{"case_sensitive":false,"columns":[],"version":1}'


def test_code_is_patched_under_each_name(tmp_path):
    names = {"own": "shop.public", "engine": "pg.public", "share": "inbound.sold", "no": "x.public"}
    for file, place in names.items():
        (tmp_path / f"{file}.sql").write_text(f"select o.amount from {place}.orders o\n")
    request = PatchRequest(
        table="shop.public.orders",
        other_names=("pg.public.orders", "inbound.sold.orders"),
        changes=parse_changes(["amount:total"], (), ()),
    )
    patched = {each.path for each in patch_folder(tmp_path, request).patched}
    assert patched == {"own.sql", "engine.sql", "share.sql"}


def test_a_dbt_source_may_stand_for_the_other_name(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "dbt_project.yml").write_text("name: shop\n")
    (tmp_path / "models/sources.yml").write_text(
        "sources: [{name: shop, database: pg, schema: public, tables: [{name: orders}]}]\n"
    )
    (tmp_path / "models/m.sql").write_text("select amount from {{ source('shop', 'orders') }}\n")
    request = PatchRequest(
        table="shop.public.orders",
        other_names=("pg.public.orders",),
        changes=parse_changes(["amount:total"], (), ()),
    )
    [file] = patch_folder(tmp_path, request).files
    assert (file.path, file.status) == ("models/m.sql", "patched")


OWN = version(4, id="INTEGER", note="TEXT", shape="GEOMETRY")
THEIRS = version(1, ID="integer", note="VARCHAR")


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ({"id": "integer", "notes": "VARCHAR"}, [("rename", "note:notes")]),
        ({"id": "integer"}, [("drop", "note")]),
        ({"id": "BIGINT", "note": "VARCHAR"}, [("retype", "id:BIGINT")]),
    ],
)
def test_only_the_siblings_own_difference_is_carried_over(now, expected):
    columns = ahead_of(OWN, [THEIRS, version(2, **now)])
    [drift] = find_drifts([OWN, OWN.replace(version=5, columns=columns)])
    assert [(each.kind, each.argument) for each in drift.changes] == expected


def test_a_sibling_that_has_caught_up_or_lags_shows_nothing_new():
    renamed = version(5, id="BIGINT", notes="TEXT", shape="GEOMETRY")
    assert ahead_of(renamed, [THEIRS]) is None
    assert ahead_of(renamed, [THEIRS, version(2, id="BIGINT", notes="VARCHAR")]) is None


def test_after_a_revert_the_schemas_alone_do_not_tell_who_is_behind():
    renamed = version(5, id="INTEGER", notes="TEXT", shape="GEOMETRY")
    theirs = version(2, id="integer", notes="VARCHAR")
    assert may_be_behind(theirs, [OWN, renamed, OWN.replace(version=6)])
    assert not may_be_behind(theirs, [OWN.replace(version=1)])


@pytest.mark.parametrize(
    "flags", [(["old:note"], (), ()), ((), ["gone"], ()), ((), (), ["id:integer"])]
)
def test_flags_stand_in_for_a_version_that_datahub_has_not_kept(flags):
    stated = parse_changes(*flags)
    drift = locate(with_stated_past([OWN], stated), stated)
    assert (drift.version, [e.column for e in drift.changes]) == (4, [stated[0].column])
