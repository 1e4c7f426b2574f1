import pytest

from tidegate.catalog.model import Column, Dataset
from tidegate.catalog.types import is_widening
from tidegate.catalog.validation.probes import ColumnComparison, Probes, Vocabulary, parse_probes
from tidegate.change.proposal import check_proposal
from tidegate.core.changes import Drop, Rename, Retype, parse_changes
from tidegate.core.errors import BadInput

TYPES = {"Amount": "NUMERIC(10,2)", "id": "int4", "note": ""}


def check(platform="postgres", types=TYPES, compare=(), vocabulary=(), **flags):
    dataset = Dataset(urn="urn", table="shop.orders", platform=platform)
    columns = [Column(name=name, type=kind) for name, kind in types.items()]
    return check_proposal(
        dataset, columns, parse_changes(**flags), parse_probes(compare, vocabulary)
    )


def test_the_request_takes_the_catalogs_spelling():
    changes, probes = check(
        renames=["amount:total"],
        drops=["ID"],
        retypes=["AMOUNT:numeric(12, 2)", "note:text"],
        compare=[" amount : NOTE", "id:not_ingested"],
        vocabulary=["NOTE:a, 12:30", "NOTE:a,c"],
    )
    assert changes == (
        Rename(column="Amount", new_name="total"),
        Drop(column="id"),
        Retype(column="Amount", new_type="numeric(12, 2)", old_type="NUMERIC(10,2)"),
        Retype(column="note", new_type="text"),
    )
    assert probes == Probes(
        comparisons=(
            ColumnComparison(column="Amount", candidate="note"),
            ColumnComparison(column="id", candidate="not_ingested"),
        ),
        vocabularies=(Vocabulary(column="note", values=("a", "12:30", "c")),),
    )


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"drops": ["amuont"]}, "Did you mean 'Amount'"),
        ({"redefinitions": ["zzz"]}, "Its columns are: Amount, id, note"),
        ({"drops": ["Id"], "types": {"id": "", "ID": ""}}, "'id' or 'ID', in that case"),
        ({"renames": ["id:NOTE"]}, "already has a column 'note'"),
        ({"renames": ["id:note"], "drops": ["note"]}, "already has a column"),
        ({"renames": ["id:ID"]}, "only the case"),
        ({"retypes": ["id:integer"]}, "already int4"),
        ({"retypes": ["amount:decimal(10, 2)"]}, "already NUMERIC"),
        ({"retypes": ["id:varchr"]}, "Did you mean 'varchar'"),
        ({"drops": ["id", "note", "amount"]}, "every column"),
        ({"drops": ["a"], "types": {"a": "struct", "a.b": "int"}}, "every column"),
        ({"drops": ["id"], "types": {}}, "no schema"),
        ({"compare": ["nope:id"]}, "no column 'nope'"),
        ({"vocabulary": ["nope:a"]}, "no column 'nope'"),
        ({"compare": ["id"]}, "COLUMN:CANDIDATE"),
        ({"compare": ["id:a:b"]}, "COLUMN:CANDIDATE"),
        ({"compare": ["id:ID"]}, "with itself"),
        ({"vocabulary": ["id"]}, "COLUMN:A,B"),
        ({"vocabulary": ["id:a,,b"]}, "COLUMN:A,B"),
        ({"vocabulary": ["id:" + ",".join(map(str, range(1001)))]}, "at most 1,000"),
    ],
)
def test_refusals(request_, words):
    with pytest.raises(BadInput, match=words):
        check(**request_)


@pytest.mark.parametrize("platform", ["postgres", "snowflake", "kafka"])
@pytest.mark.parametrize(
    "kind",
    [
        "banana",
        "array<banana>",
        "unknown",
        "null",
        "bigint; select 1",
        "bigint -- x",
        "bigint not null",
        "bigint, x int",
        "decimal(10",
        "bigint), (1",
        "decimal(a,b)",
        "decimal(2,10,3)",
        "varchar()",
        "varchar(10 drop)",
    ],
)
def test_what_is_no_type(platform, kind):
    with pytest.raises(BadInput, match="is not a type"):
        check(platform, retypes=[f"id:{kind}"])


@pytest.mark.parametrize(
    ("platform", "kind"),
    [
        ("postgres", "timestamp(3) with time zone"),
        ("postgres", "text[]"),
        ("postgres", "interval"),
        ("postgres", "double precision"),
        ("snowflake", "NUMBER(38,0)"),
        ("snowflake", "variant"),
        ("bigquery", "ARRAY<STRUCT<a INT64>>"),
        ("mssql", "nvarchar(max)"),
        ("oracle", "varchar2(10 char)"),
        ("mysql", "bigint unsigned"),
        ("dbt", "int64"),
    ],
)
def test_types_of_the_platform(platform, kind):
    assert check(platform, retypes=[f"id:{kind}"])[0][0].new_type == kind


@pytest.mark.parametrize(
    ("narrow", "wide", "platform"),
    [
        ("int", "bigint", None),
        ("bigint", "hugeint", "duckdb"),
        ("int unsigned", "bigint", "mysql"),
        ("int", "decimal(12,2)", None),
        ("NUMBER(10,2)", "decimal(14,4)", None),
        ("NUMBER(20,0)", "int", "snowflake"),
        ("numeric(10,2)", "numeric", "postgres"),
        ("real", "double precision", None),
        ("varchar(10)", "varchar(80)", None),
        ("char(2)", "text", None),
        ("varchar(10)", "nvarchar(max)", "mssql"),
    ],
)
def test_widening_goes_one_way(narrow, wide, platform):
    assert is_widening(narrow, wide, platform)
    assert not is_widening(wide, narrow, platform)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("decimal(10,2)", "decimal(10,4)"),
        ("decimal(10,2)", "decimal"),
        ("int", "decimal(9,0)"),
        ("bigint", "double"),
        ("int", "text"),
        ("date", "timestamp"),
        (None, "text"),
        ("banana", "text"),
    ],
)
def test_what_is_not_widening(old, new):
    assert not is_widening(old, new)
