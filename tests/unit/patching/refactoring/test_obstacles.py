"""Code that cannot be parsed or edited stops a name only where it must, and needs no person."""

from tests.unit.patching.refactoring.projects import model, models, refactor, refactored

POLICY = "create or replace row access policy p on {{ this }} grant to ('a') filter using (%s)"
JOB = 'package main\n\nvar query = "select id, amount from %s"\n'


def with_hook(hook, query="select id, amount, status from @base"):
    return f'{{{{ config(post_hook="{hook}") }}}}\n{query}'


def test_a_hook_that_cannot_be_parsed_is_no_boundary(tmp_path):
    models(tmp_path, mart=with_hook(POLICY % "status = 'paid'"))

    assert refactored(tmp_path).boundaries == ()
    assert model(tmp_path, "mart").endswith("select id, total, status from @base")


def test_such_a_hook_follows_the_column_of_its_own_table(tmp_path):
    models(tmp_path, mart=with_hook(POLICY % "amount > 0"))

    refactored(tmp_path, table="mart")
    assert "filter using (total > 0)" in model(tmp_path, "mart")


def test_such_a_hook_is_not_passed_over_if_it_reads_a_changed_table(tmp_path):
    models(tmp_path, mart=with_hook(POLICY % "id in (select amount from @base)"))

    assert [each.path for each in refactor(tmp_path).manual] == ["models/mart.sql"]


def test_the_name_stops_at_a_model_whose_reader_cannot_be_edited(tmp_path):
    queries = {"middle": "select id, amount from @base", "mart": "select id, amount from @middle"}
    models(tmp_path, {"jobs/report.go": JOB % "mart"}, **queries)

    [boundary] = refactored(tmp_path).boundaries
    assert (boundary.name, boundary.kind) == ("mart", "outside reader")
    assert "jobs/report.go" in boundary.reason
    assert model(tmp_path, "middle") == "select id, total from @base"
    assert model(tmp_path, "mart") == "select id, total as amount from @middle"


def test_such_a_reader_of_the_table_itself_is_handed_over(tmp_path):
    models(tmp_path, {"jobs/report.go": JOB % "base"}, mart="select id, amount from @base")

    assert [each.path for each in refactor(tmp_path).manual] == ["jobs/report.go"]


def test_a_boundary_says_that_jinja_writes_the_name(tmp_path):
    query = "select {% for end in ['ount'] %}am{{ end }}{% endfor %}, id from @base"
    models(tmp_path, mart=query)

    [boundary] = refactored(tmp_path).boundaries
    assert boundary.reason == "Jinja or a macro writes the name amount for it."


def test_only_the_string_that_means_the_renamed_column_follows(tmp_path):
    macro = """{% macro all_but(table, alias, left_out) %}
        {% for each in adapter.get_columns_in_relation(table) if each.name != left_out %}
        , {{ alias }}.{{ each.name }} as {{ alias }}_{{ loop.index }}{% endfor %}{% endmacro %}"""
    query = (
        "select 1 as one {{ all_but(ref('base'), 'b', '%s') }}"
        " {{ all_but(ref('other'), 'o', 'amount') }} from @base b, @other o"
    )
    models(tmp_path, {"macros/all_but.sql": macro}, mart=query % "amount")

    assert refactored(tmp_path).boundaries == ()
    assert model(tmp_path, "mart") == query % "total"


def test_a_macro_that_only_follows_the_name_is_no_boundary(tmp_path):
    macro = "{%% macro paid() %%}select id from {{ ref('base') }} where %s > 0{%% endmacro %%}"
    models(tmp_path, {"macros/paid.sql": macro % "amount"}, mart="{{ paid() }}")

    assert refactored(tmp_path).boundaries == ()
    assert (tmp_path / "macros/paid.sql").read_text() == macro % "total"
