from tests.unit.checking.branches import PROJECT, write
from tidegate.checking.fixing import check_and_fix
from tidegate.checking.folder import check_folder

OLD, NEW = "select 1 as id, 2 as amount", "select 1 as id, 2 as total"


def fix(root, base, edits, dialect=None):
    """The report after `--fix`, and the text of each file that it patched."""
    write(root, base | edits)
    before = {root / name: base[name].encode() if name in base else None for name in base | edits}

    def check():
        differing = {each: old for each, old in before.items() if each.read_bytes() != old}
        return check_folder(root, differing, dialect)

    report = check_and_fix(root, check, {root / each for each in edits.keys() - base}, dialect)
    return report, {each: (root / each).read_text() for each in report.fixed}


def test_a_rename_that_one_patch_absorbs_is_not_patched_further_down(tmp_path):
    base = PROJECT | {
        "models/orders.sql": OLD,
        "models/kept.sql": "{{ config(materialized='incremental') }}\n"
        "select * from {{ ref('orders') }}",
        "models/wide.sql": "select * from {{ ref('kept') }}",
        "models/last.sql": "select amount from {{ ref('wide') }}",
    }
    report, fixed = fix(tmp_path, base, {"models/orders.sql": NEW})
    assert (list(fixed), report.having("breaks")) == (["models/kept.sql"], ())


def test_a_half_mended_reader_of_two_renamed_tables(tmp_path):
    reader = "select a.amount, b.amount as other from {{ ref('a') }} a, {{ ref('b') }} b"
    reader += " where a.amount > 0"
    base = PROJECT | {"models/a.sql": OLD, "models/b.sql": OLD, "models/c.sql": reader}
    half = reader.replace("a.amount,", "a.total,")
    _, fixed = fix(tmp_path, base, {"models/a.sql": NEW, "models/b.sql": NEW, "models/c.sql": half})
    assert fixed == {"models/c.sql": reader.replace("amount", "total")}


def test_a_model_that_has_the_name_of_its_source(tmp_path):
    of_source = "select id, amount from {{ source('raw', 'orders') }}"
    base = PROJECT | {
        "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]",
        "models/orders.sql": of_source,
        "models/other.sql": of_source,
        "models/sums.sql": "select sum(amount) as n from {{ ref('orders') }}",
    }
    edits = {"models/orders.sql": of_source.replace("amount", "amount as total")}
    _, fixed = fix(tmp_path, base, edits)
    assert fixed == {"models/sums.sql": "select sum(total) as n from {{ ref('orders') }}"}


def test_an_applied_migration_is_never_edited(tmp_path):
    base = {
        "migrations/1_table.sql": "create table orders (id int, amount int);",
        "migrations/2_view.sql": "create view sums as select sum(amount) as n from orders;",
        "query.sql": "select sum(amount) as n from orders;",
    }
    edits = {"migrations/3_rename.sql": "alter table orders rename column amount to total;"}
    report, fixed = fix(tmp_path, base, edits, "snowflake")
    assert list(fixed) == ["query.sql"]
    assert [each.path for each in report.having("breaks")] == ["migrations/2_view.sql"]
