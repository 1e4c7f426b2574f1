import pytest

from tidegate.catalog.model import Dataset
from tidegate.finops.mentions import find_mentions, references
from tidegate.finops.table_graph import Table, Traits


def table(name, **dbt_files):
    return Table(Dataset(urn=name, table=name, platform="x"), True, Traits(), None, dbt_files)


LOANS = table("city.mart.loans", **{"model.lib.lending": "models/lending.sql"})
FINES = table("city.mart.fines", **{"model.lib.fines": "models/fines.sql"})


def found(folder, files, subject=LOANS, fed=(FINES,)):
    for path, content in {"dbt/dbt_project.yml": "name: lib", **files}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return references(subject, fed, find_mentions(folder, "r", subject.names))


USES = [
    ("dbt/models/a.sql", "select 1\nfrom {{ ref('lending') }}", 2),
    ("dbt/models/a.sql", "-- depends_on: {{ ref('lending') }}\nselect 1", 1),
    ("dbt/models/a.sql", "select * from {{ source('mart', 'loans') }}", 1),
    ("dbt/models/a.sql", "{% if x %}{{ config(enabled=false) }}{% endif %}{{ ref('lending') }}", 1),
    ("dbt/models/a.sql", "with loans as (\nselect * from loans) select {{ x }} from loans", 2),
    ("dbt/models/a.sql", "with loans as (select {{ x }})\nselect * from mart.loans", 2),
    ("dbt/models/a.sql", "select loans.id from\n{{ ref('lending') }} as loans", 2),
    (
        "dbt/snapshots/two.sql",
        "{% snapshot a %}{{ config(enabled=false) }}{% endsnapshot %}\n"
        "{% snapshot b %}select * from {{ ref('lending') }}{% endsnapshot %}",
        2,
    ),
    ("dbt/macros/m.sql", "{% macro m() %}{{ target.schema }}.loans{% endmacro %}", 1),
    ("dbt/models/e.yml", "exposures:\n- name: e\n  depends_on:\n  - ref('lending')", 4),
    ("dbt/models/s.yml", "sources:\n- name: s\n  tables:\n  - {name: x, identifier: loans}", 4),
    ("dbt/models/s.yml", "models: [\n ref('lending')", 2),
    ("dbt/models/a.sql", "{{ config(enabled=false) if dev }} from {{ ref('lending') }}", 1),
    ("dbt/models/a.sql", "{{ config(meta=dict(enabled=false)) }} from {{ ref('lending') }}", 1),
    (
        "dbt/models/a.sql",
        "{{ config(enabled=false) }}{% if prod %}{{ config(enabled=true) }}{% endif %}\n"
        "select * from {{ ref('lending') }}",
        2,
    ),
    ("dbt/models/a.sql", "select * from {{ tables.loans }}", 1),
    ("dbt/exports/job.yml", "sources:\n- mart.loans", 2),
    ("dbt/exports/job.yml", "sources:\n- name: loans\n  schema: mart", 2),
    ("price-lock.sql", "select * from loans", 1),
    ("q.sql", "select * from `my--city.mart.loans`", 1),
    ("job.py", 'run("select 1 from\\nloans")', 1),
    ("job.py", "query(tables.loans)", 1),
    ("job.py", 'f"select 1 from {env}_mart.loans"', 1),
    ("l.view.lkml", "view: l {\n  sql_table_name: `my-city.mart.loans` ;;\n}", 2),
    ("q.sql", "select '--', '/*' from \"MART\".\"LOANS\" where x = '*/'", 1),
    ("q.sql", "select '\\', '/*' from loans", 1),
    ("q.sql", "select 1 from ${schema}.loans", 1),
    ("q.sql", "create view fines as select 1 from loans;\nselect 2 from loans", 2),
    ("q.sql", "create stream changes on table mart.loans", 1),
    ("q.sql", "create view loans as select * from mart.loans", 1),
    ("q.sql", "-- é\r\nselect 1 from loans".encode("utf-16"), 2),
    ("q.sql", "-- é\rselect 1 from loans".encode("latin-1"), 2),
    ("dump.sql", b"\n" * (3 << 20) + b"select 1 from loans", (3 << 20) + 1),
]
NO_USES = [
    ("dbt/models/lending.sql", "{{ config(alias='loans') }} select 1 as loans"),
    ("dbt/models/fines.sql", "select * from {{ ref('lending') }}"),
    ("dbt/models/a.sql", "with loans as (select * from {{ ref('b') }}) select * from loans"),
    ("dbt/models/a.sql", "select loans.id from {{ ref('b') }} as loans"),
    ("dbt/models/off.sql", "{{ config(enabled=false) }} select * from {{ ref('lending') }}"),
    ("dbt/models/m.yml", "models:\n- name: lending\n  tests: [{to: ref('lending')}]"),
    ("dbt/models/m.yml", "models:\n- name: other\n  description: like loans"),
    ("dbt/models/s.yml", "sources:\n- name: s\n  tables:\n  - name: loans"),
    ("dbt/dbt_project.yml", "name: lib\nmodels:\n  lib:\n    lending: {+materialized: table}"),
    ("q.sql", "select 1 from loans_v2, old_loans, raw.loans -- loans\n/* loans */"),
    ("q.sql", "create table if not exists mart.loans (id int); grant select on loans to bi"),
    ("q.sql", "create or replace view mart.fines as select * from mart.loans"),
    ("job.py", '# loans\nspark.table("raw.loans")'),
    ("dbt/models/a.sql", "select {{ x }} from raw.loans"),
    ("package-lock.json", '{"loans": 1}'),
    ("README.md", "select * from loans"),
]


@pytest.mark.parametrize(("path", "content", "line"), USES, ids=range(len(USES)))
def test_a_use_is_found(tmp_path, path, content, line):
    assert found(tmp_path, {path: content}) == [f"r:{path}:{line}"]


@pytest.mark.parametrize(("path", "content"), NO_USES)
def test_comments_namesakes_and_definitions_are_no_use(tmp_path, path, content):
    assert found(tmp_path, {path: content}) == []


def test_a_model_uses_the_source_that_it_is_named_after(tmp_path):
    source = table("city.raw.loans", **{"source.lib.raw.loans": "models/s.yml"})
    files = {"dbt/models/loans.sql": "select * from {{ source('raw', 'loans') }}"}
    assert found(tmp_path, files, source, ()) == ["r:dbt/models/loans.sql:1"]


def test_a_name_of_several_words(tmp_path):
    files = {"a.sql": "select 1 from [Loan Items]", "b.sql": "select 1 from items"}
    assert found(tmp_path, files, table("dbo.Loan Items")) == ["r:a.sql:1"]


@pytest.mark.parametrize(
    ("created", "fed", "uses"),
    [
        ('"my.db".fines', "my.db.fines", []),
        ('"my.db".mart.fines', "my.db.mart.fines", []),
        ('"y.db".fines', "my.db.fines", ["r:q.sql:1"]),
    ],
)
def test_a_quoted_dot_matches_the_catalogs_unquoted_name(tmp_path, created, fed, uses):
    files = {"q.sql": f"create view {created} as select * from loans"}
    assert found(tmp_path, files, fed=[table(fed)]) == uses


@pytest.mark.parametrize(
    ("name", "code", "is_use"),
    [
        ("events", "select * from `p.web.events_*`", True),
        ("events", "select * from p.web.events_2024*", True),
        ("events", "select * from web.events_20240131", True),
        ("events", "select * from web.events_{{ ds_nodash }}", True),
        ("events_yyyymmdd", "select * from web.events_20240131", True),
        ("events_eu", "select * from `p.web.events_*`", True),
        ("events_eu", "select * from `p.web.ev*`", True),
        ("events", "select * from `p.app.events_*`", False),
        ("events", "select * from web.events_2024, web.events_intraday_20240131", False),
        ("events", "select web.ev*2 from web", False),
    ],
)
def test_a_shard_or_a_wildcard_uses_a_table_in_bigquery_alone(tmp_path, name, code, is_use):
    dataset = Dataset(urn=name, table=f"p.web.{name}", platform="bigquery")
    subject, files = Table(dataset, True, Traits(), None, {}), {"q.sql": f"\n{code}"}
    assert found(tmp_path, files, subject) == (["r:q.sql:2"] if is_use else [])
    assert found(tmp_path, files, table(dataset.table)) == []


def test_a_snapshot_that_shares_its_file_is_no_use_of_itself(tmp_path):
    old = table("city.mart.old", **{"snapshot.lib.old": "snapshots/all.sql"})
    own = "{% snapshot old %}select 1{% endsnapshot %}\n"
    other = "{% snapshot new %}\nselect * from {{ ref('NAME') }}{% endsnapshot %}"

    assert found(tmp_path, {"dbt/snapshots/all.sql": own + other}, old) == []
    reading = {"dbt/snapshots/all.sql": own + other.replace("NAME", "old")}
    assert found(tmp_path, reading, old) == ["r:dbt/snapshots/all.sql:3"]


def test_a_table_is_used_under_its_name_in_a_share(tmp_path):
    share = "urn:li:dataset:(urn:li:dataPlatform:snowflake,inbound.lent.books,PROD)"
    shared = Table(LOANS.dataset.replace(siblings=(share,)), True, Traits(), None, {})
    files = {"q.sql": "select * from inbound.lent.books"}
    assert (len(found(tmp_path, files, shared)), found(tmp_path, files)) == (1, [])
