"""In these texts `«old|new»` marks an expected edit, and `‼` a line that must be handed over."""

import re

import pytest

from tests.unit.patching.folders import SCHEMAS, patch, write
from tidegate.code.edits import apply_splices, line_of
from tidegate.code.files import FileView, read_source
from tidegate.core.changes import parse_changes
from tidegate.patching.lookml.patcher import LookmlPatcher
from tidegate.patching.model import PatchRequest

EDIT = re.compile(r"«([^|]*)\|([^»]*)»")


def view(body, name="orders", table="raw.orders"):
    return f"view: {name} {{\n  sql_table_name: {table} ;;\n  {body}\n}}\n"


def field(sql, name="x"):
    return f"dimension: {name} {{ sql: {sql} ;; }}"


def derived(sql):
    return f"view: facts {{\n  derived_table: {{ sql: {sql} ;; }}\n  dimension: amount {{}}\n}}\n"


def verdicts(folder, files, renames=("amount:total",), drops=(), retypes=(), **fields):
    write(folder, files)
    changes = parse_changes(renames, drops, retypes)
    request = PatchRequest(table="raw.orders", changes=changes, **{"dialect": "duckdb", **fields})
    patcher = LookmlPatcher(request, FileView(folder, [folder / path for path in files]))
    return {path: patcher.patch(read_source(folder / path)) for path in files}


def check(folder, marked, **options):
    """Each part between `----` lines is a file. Returns the reasons for what was handed over."""
    parts = {f"{index}.lkml": text for index, text in enumerate(marked.split("----\n"))}
    before = {path: EDIT.sub(r"\1", text).replace("‼", "") for path, text in parts.items()}
    after = {path: EDIT.sub(r"\2", text).replace("‼", "") for path, text in parts.items()}
    found = verdicts(folder, before, **options)
    for path, verdict in found.items():
        lines = {n for n, line in enumerate(parts[path].split("\n"), 1) if "‼" in line}
        assert {line_of(before[path], p.offset) for p in verdict.problems} == lines, verdict
        if not lines:
            assert apply_splices(before[path], verdict.splices) == after[path]
    if after != before:
        for verdict in verdicts(folder, after, **options).values():
            assert (verdict.splices, verdict.problems) == ((), ())
    return [problem.reason for verdict in found.values() for problem in verdict.problems]


USE = field("${TABLE}.«amount|total»")
KEPT = field("${TABLE}.amount")
HANDED_OVER = field("${TABLE}.‼amount")
USERS = view("", "users", "raw.users")
CASES = {
    "a field keeps its name": view(
        field("${TABLE}.«amount|total»", "amount")
        + 'measure: m { type: sum sql: ${amount} ;; html: {{ amount._value }} ;; label: "amount" }'
    ),
    "quoted": view(field('${TABLE}."«amount|total»"')),
    "bare": view(field("coalesce(«amount|${TABLE}.total», ${other})")),
    "by the view's own name": view(field("orders.«amount|total»")),
    "strings and comments": view(field("'amount' || ${TABLE}.«amount|total» -- amount\n"))
    + "# sql: ${TABLE}.amount ;;",
    "every kind of parameter": view(
        'dimension: a { case: { when: { sql: ${TABLE}.«amount|total» > 1 ;; label: "a" }\n'
        '  when: { sql: ${TABLE}.«amount|total» > 0 ;; label: "b" } } }\n'
        "dimension: b { type: location sql_latitude: ${TABLE}.«amount|total» ;; }\n"
        "measure: c { type: sum_distinct sql_distinct_key: ${TABLE}.«amount|total» ;; }\n"
        "filter: d { sql: {% condition d %} ${TABLE}.«amount|total» {% endcondition %} ;; }"
    ),
    "a subquery's own names": view(
        field("(select max(r.amount) from raw.refunds r where r.amount < ${TABLE}.«amount|total»)")
    ),
    "a subquery in another view": view(
        field("(select max(o.«amount|total») from raw.orders o where o.id = ${TABLE}.amount)"),
        "users",
        "raw.users",
    ),
    "the table by default": f"view: orders {{ {USE} }}",
    "another table": view(KEPT, table="raw.refunds") + view(KEPT, "old", "archive.orders"),
    "a constant": 'constant: s { value: "raw" }\n----\n' + view(USE, "a", "@{s}.orders"),
    "a constant for elsewhere": 'constant: s { value: "x" }\n' + view(KEPT, "a", "@{s}.orders"),
    "an unknown schema": view(HANDED_OVER, table="{{ _user_attributes['s'] }}.orders"),
    "an unknown schema, another name": view(KEPT, table="@{imported}.refunds"),
    "two tables by mode": view(
        HANDED_OVER, table="\n-- if dev -- dev.orders\n-- if prod -- raw.orders\n"
    ),
    "the table of another view": view("") + view(USE, "a", "${orders.SQL_TABLE_NAME}"),
    "no sql, inline": view("dimension: amount {«| sql: ${TABLE}.total ;; »}"),
    "no sql, on lines": view(
        "dimension_group: amount {\n    type: time # UTC«|\n    sql: ${TABLE}.total ;;»\n  }"
    ),
    "no sql, a measure": view("measure: amount { type: sum«| sql: ${TABLE}.total ;;» }"),
    "no sql, no column": view("measure: amount { type: count } filter: amount {}"),
    "extends": f"view: base {{ extension: required {USE} }}\n----\n" + view("extends: [base]"),
    "an inherited table": view("") + f"----\nview: big {{ extends: [orders] {USE} }}",
    "inherited sql": view(field("${TABLE}.id", "amount"))
    + "view: big { extends: [orders] dimension: amount { hidden: yes } }",
    "shared with another table": view(HANDED_OVER) + view("extends: [orders]", "old", "raw.old"),
    "overridden for the other table": view(USE) + view(f"extends: [orders] {KEPT}", "b", "raw.b"),
    "a refinement": f"view: +sales {{ {USE} }}\n----\n" + view("", "sales"),
    "a refinement gives the table": f"view: sales {{ {USE} }}\n----\n" + view("", "+sales"),
    "a refinement of an imported view": f"view: +orders {{ {HANDED_OVER} }}",
    "a refinement of another imported view": f"view: +payroll {{ {KEPT} dimension: amount {{}} }}",
    "an heir of an imported view": f"view: sales {{ extends: [orders_base] {HANDED_OVER} }}",
    "an heir of another imported view": f"view: pay {{ extends: [payroll] {KEPT} }}",
    "an imported constant": view(KEPT, "pay", "@{hr_table}") + view(KEPT, "b", "raw.@{t}"),
    "an imported constant with the table's name": view(HANDED_OVER, "sales", "@{orders_table}"),
    "a pattern that fits": view(HANDED_OVER, "sales", "raw.ord{{ _user_attributes['s'] }}"),
    "a parameter offers the table": view(
        'parameter: p { type: unquoted allowed_value: { value: "orders" } }\n' + HANDED_OVER,
        "sales",
        "raw.{% parameter p %}",
    ),
    "Liquid writes any table": derived("select amount from {{ _user_attributes['t'] }}"),
    "a join to an imported view": view("")
    + "explore: orders { join: pay { sql_on: orders.«amount|total» = pay.amount ;; } }",
    "imported fields": "‼" + view("extends: [imported]"),
    "a cycle": f"view: a {{ extends: [b] {KEPT} }} view: b {{ extends: [a] }}",
    "a derived table": derived("select id, «amount|total as amount» from raw.orders"),
    "a derived table through a view": view("")
    + "----\n"
    + derived("select sum(o.«amount|total») as amount from ${orders.SQL_TABLE_NAME} o"),
    "a derived table of a derived table": derived("select 1 as amount")
    + "view: b { derived_table: { sql: select amount from ${facts.SQL_TABLE_NAME} ;; } }",
    "a derived table that continues a WITH": derived(
        ", o as (select id from raw.orders where «amount|total» > 0) select id from o"
    ),
    "Liquid writes a table after a comma": derived("select amount from t, ‼{{ s }}.orders"),
    "an open Liquid tag": view(field("${TABLE}.amount + ‼" + "{{ " * 20000)),
    "Liquid branches": derived(
        "select {% if a._in_query %} «amount|total as amount» {% else %} id {% endif %}\n"
        "from raw.orders where {% condition f %} «amount|total» {% endcondition %}\n"
        "and id > {% parameter p %}"
    ),
    "Liquid picks the table": derived(
        "select ‼amount from {% if a %} raw.orders {% else %} raw.refunds {% endif %}"
    ),
    "Liquid writes the table": derived("select amount from ‼{{ _user_attributes['s'] }}.orders"),
    "Liquid writes the column": view(
        'parameter: p { type: unquoted allowed_value: { value: "amount" } }\n'
        + field("${TABLE}.‼{% parameter p %}")
    ),
    "Liquid writes another column": view(
        'parameter: p { type: unquoted allowed_value: { value: "id" } }\n'
        + field("${TABLE}.{% parameter p %}")
    ),
    "a column in a constant": 'constant: c { value: "amount" }\n' + view(field("${TABLE}.‼@{c}")),
    "the whole row": view(field("to_json(‼${TABLE})")),
    "a subquery as the table": view(
        KEPT, table="(select «amount|total as amount» from raw.orders)"
    ),
    "a datagroup": "datagroup: d { sql_trigger: select max(«amount|total») m from raw.orders ;; }",
    "joins": view("") + USERS + "----\nexplore: users { join: o { from: orders\n"
    "  sql_on: o.«amount|total» = users.amount and ${o.amount} > 0 ;; } }",
    "an alias that hides the table": view("")
    + USERS
    + "explore: orders { from: users sql_always_where: orders.amount > 0 ;; }",
    "a bare name in an explore": view("")
    + "explore: orders { sql_always_where: «amount|orders.total» > 0 ;; }\n"
    "explore: +orders { sql_always_having: sum(orders.«amount|total») > 0 ;; }",
    "a join written out": view("")
    + USERS
    + "explore: orders { join: users { sql: left join u on u.a = orders.«amount|total» ;; } }",
    "a join that names the table": view(HANDED_OVER, "users", "raw.users")
    + "explore: e { join: users { sql_table_name: raw.orders ;; } }",
    "a joined view has the new name": view("")
    + view(field("‼total") + "\n" + field("${TABLE}.total", "y"), "users", "raw.users")
    + "explore: orders { join: users {} }",
    "a lone semicolon": "view: orders {\n‼; }",
    "an open block": "‼view: orders {\n dimension: amount {}",
    "an open block that refines the table's view": view("", "sales")
    + "----\n‼view: +sales {\n dimension: amount {}",
    "an open block about something else": "view: a {\n dimension: amount {}",
    "broken, but unrelated": "view: users { ;",
    "too deep": "‼" + "orders: {" * 5000,
    "too many Liquid paths": view(
        field("‼${TABLE}.amount" + "".join(f"{{% if a{n} %}}+1{{% endif %}}" for n in range(30)))
    ),
    "CR alone": "# a\rview: orders {\r dimension: amount {«|\r   sql: ${TABLE}.total ;;»\r }}",
    "CRLF, tabs and accents": "# Größe\r\nview: orders {\r\n\tdimension: amount {\r\n"
    "\t\ttype: number«|\r\n\t\tsql: ${TABLE}.total ;;»\r\n\t}\r\n}",
}


@pytest.mark.parametrize("name", CASES)
def test_rename(tmp_path, name):
    check(tmp_path, CASES[name])
    check(tmp_path, CASES[name], schemas=SCHEMAS)


@pytest.mark.parametrize(
    ("dialect", "table", "column"),
    [
        ("snowflake", '"RAW"."ORDERS"', '"«AMOUNT|TOTAL»"'),
        ("bigquery", "`my-project.raw.orders`", "`«amount|total»`"),
        ("tsql", "[raw].[orders]", "[«amount|total»]"),
        (None, "`raw.orders`", "«amount|total»"),
    ],
)
def test_quoting(tmp_path, dialect, table, column):
    check(tmp_path, view(field(f"${{TABLE}}.{column}"), table=table), dialect=dialect)


def test_an_imported_view_with_no_tie_is_only_noted(tmp_path):
    refinement = (
        'include: "//hr/pay.view"\nview: +payroll {\n  dimension: amount { label: "Pay" }\n}'
    )
    report = patch(write(tmp_path, {"a.lkml": view(KEPT), "b.lkml": refinement}))
    assert [(each.path, each.status) for each in report.files] == [("a.lkml", "patched")]
    assert [(each.path, each.line) for each in report.notes] == [("b.lkml", 3)]


def test_a_swap_is_made_once(tmp_path):
    note = "/* tidegate: amount is now id, id is now amount */"
    text = view(field(f"${{TABLE}}.«amount|id {note}»"))
    check(tmp_path, text, renames=("amount:id", "id:amount"))


def test_a_drop_gives_each_use_with_its_role(tmp_path):
    text = view("‼dimension: amount {}") + USERS
    text += "explore: orders {\n  sql_always_where: ‼orders.amount > 0 ;;\n"
    text += "  join: users { sql_on: users.id = ‼orders.amount ;; }\n}"
    reasons = check(tmp_path, text, renames=(), drops=("amount",))
    roles = [re.search(r"affects (.*?)\.", reason)[1] for reason in reasons]
    assert roles == ["the output", "a filter", "a join"]


def test_a_retype_is_cast_back_only_where_nothing_is_lost(tmp_path):
    cast = view(field("«${TABLE}.amount|cast(${TABLE}.amount as integer)»"))
    check(tmp_path, cast, renames=(), retypes=("amount:smallint",), schemas=SCHEMAS)
    check(tmp_path, view(HANDED_OVER), renames=(), retypes=("amount:text",), schemas=SCHEMAS)


def test_projects_in_one_folder_keep_their_own_views(tmp_path):
    heir = f"view: heir {{ extends: [base] {KEPT} }}"
    files = {
        "a/base.view.lkml": view("", "base"),
        "a/heir.view.lkml": heir,
        "b/base.view.lkml": view("", "base", "raw.refunds"),
        "b/heir.view.lkml": heir,
        "a/sales.dashboard.lookml": "- fields: [orders.amount]",
    }
    found = verdicts(tmp_path, files)
    assert [path for path, v in found.items() if v.splices or v.problems] == ["a/heir.view.lkml"]
    assert [path for path, v in found.items() if v.reads_table] == list(files)[:2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_folder_keeps_its_bytes(tmp_path, encoding):
    text = f"# Größe\r\nview: +sales {{ {USE} }}"
    files = {"a.lkml": EDIT.sub(r"\1", text), "b.lkml": view("", "sales")}
    write(tmp_path, {path: content.encode(encoding) for path, content in files.items()})
    (file,) = patch(tmp_path).files
    assert (file.path, file.assurance) == ("a.lkml", "checked")
    assert file.patched == EDIT.sub(r"\2", text).encode(encoding)
