"""Which templates are worth rendering for a table."""

import pytest

from tests.unit.patching.folders import project
from tidegate.code.files import FileView
from tidegate.code.index import ProjectIndex

MACROS = """
{% macro ref(name) %}{{ return(builtins.ref(name)) }}{% endmacro %}
{% macro is_incremental() %}{{ adapter.get_relation(this.database, this.schema, this.identifier) }}
{% endmacro %}
{% macro copy(name) %}select * from {{ ref(name) }}{% endmacro %}
{% macro regional(r) %}select * from {{ ref('sales_' ~ r) }}{% endmacro %}
{% macro from_schema(s) %}select * from {{ source(s, 'orders') }}{% endmacro %}
"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    files = {
        "macros/m.sql": MACROS,
        "models/sales_north.sql": "select 1",
        "models/sales_south.sql": "select 1",
        "vars.yml": "vars: {regions: [north, south]}",
    }
    return ProjectIndex(FileView.of(project(tmp_path_factory.mktemp("shop"), files)))


@pytest.mark.parametrize(
    ("table", "template", "expected"),
    [
        ("sales_north", "{{ copy('sales_north') }}", True),
        ("sales_north", "{{ copy('sales_' ~ 'north') }}", True),
        ("sales_north", "{{ copy('%s_%s' % ('sales', 'north')) }}", True),
        ("sales_north", "{{ copy(['sales', 'nor' ~ 'th'] | join('_')) }}", True),
        ("sales_north", "{{ copy(this.name | replace('v_', '')) }}", True),
        ("sales_north", "{% for r in var('regions') %}{{ regional(r) }}{% endfor %}", True),
        ("sales_north", "{{ ref('sales_' ~ env_var('REGION')) }}", True),
        ("sales_north", "{{ regional(target.name) }}", True),
        ("sales_north", "{% for r in ['north'] %} from marts.sales_{{ r }} {% endfor %}", True),
        ("sales_north", "{{ adapter.get_relation(a, b, 'sales_' ~ 'north') }}", True),
        ("sales_north", "{{ copy('sales_south') }}", False),
        ("sales_north", "{{ regional('south') }}", False),
        ("sales_north", "{{ ref('costs_' ~ r) }} sales north", False),
        ("sales_north", "{{ ref('sales_south') }} north {{ is_incremental() }}", False),
        ("sales_north", "select copy, regional, sales, north", False),
        ("raw.orders", "{{ from_schema('shop') }}", True),
        ("raw.orders", "{{ from_schema('archive') }}", False),
        ("raw.orders", "{{ source('undeclared', 'orders') }}", True),
    ],
)
def test_reach(index, table, template, expected):
    [lookup] = index.find(table).lookups
    assert lookup.may_be_reached_by(template) == expected
