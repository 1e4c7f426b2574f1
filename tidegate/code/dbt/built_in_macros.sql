{# Stand-ins for dbt's own macros. Their output is analysed and never run, so each only has to
   use its arguments as the real one does, in SQL that every dialect can parse. #}

{% macro statement(name=none, fetch_result=false, auto_begin=true, language='sql') %}
  {%- do builtins.run_query(caller()) -%}
{% endmacro %}
{% macro get_columns_in_relation(relation) %}{{ return(adapter.get_columns_in_relation(relation)) }}{% endmacro %}
{% macro load_relation(relation) %}{{ return(relation) }}{% endmacro %}
{% macro load_cached_relation(relation) %}{{ return(relation) }}{% endmacro %}
{% macro get_columns_in_query(select_sql) %}{{ return(run_query(select_sql).column_names) }}{% endmacro %}
{% macro get_column_schema_from_query(select_sql, select_sql_header=none) -%}
  {{ return(adapter.get_column_schema_from_query(select_sql)) }}
{%- endmacro %}
{% macro get_or_create_relation(database, schema, identifier, type) -%}
  {{ return([true, adapter.get_relation(database, schema, identifier)]) }}
{%- endmacro %}
{% macro make_temp_relation(base_relation, suffix='__dbt_tmp') -%}
  {{ return(base_relation.replace_path(identifier=base_relation.identifier ~ suffix)) }}
{%- endmacro %}
{% macro list_relations_without_caching(schema_relation) -%}
  {% do adapter.list_relations_without_caching(schema_relation) %}{{ return(load_result('').table) }}
{%- endmacro %}
{% macro list_schemas(database) %}{{ return(load_result('').table) }}{% endmacro %}
{% macro information_schema_name(database) %}information_schema{% endmacro %}
{% macro create_table_as(temporary, relation, compiled_code, language='sql') -%}
  create table {{ relation }} as {{ compiled_code }}
{%- endmacro %}
{% macro create_view_as(relation, sql) %}create view {{ relation }} as {{ sql }}{% endmacro %}
{% macro create_schema(relation) %}{% endmacro %}
{% macro drop_relation(relation) %}{% endmacro %}
{% macro drop_relation_if_exists(relation) %}{% endmacro %}
{% macro truncate_relation(relation) %}{% endmacro %}
{% macro generate_database_name(custom_database_name=none, node=none) -%}
  {{ return(custom_database_name or target.database) }}
{%- endmacro %}
{% macro generate_schema_name(custom_schema_name=none, node=none) -%}
  {{ return(target.schema ~ '_' ~ custom_schema_name if custom_schema_name else target.schema) }}
{%- endmacro %}
{% macro generate_schema_name_for_env(custom_schema_name=none, node=none) -%}
  {{ return(custom_schema_name or target.schema) }}
{%- endmacro %}
{% macro generate_alias_name(custom_alias_name=none, node=none) -%}
  {{ return(custom_alias_name or node.name) }}
{%- endmacro %}
{% macro get_quoted_csv(column_names) -%}
  {% for name in column_names %}{{ adapter.quote(name) }}{{ ', ' if not loop.last }}{% endfor %}
{%- endmacro %}
{% macro get_where_subquery(relation) %}{{ return(relation) }}{% endmacro %}
{% macro should_store_failures() %}{{ return(false) }}{% endmacro %}
{% macro set_sql_header(config) %}{% do run_query(caller()) %}{% endmacro %}
{% macro before_begin(sql) %}{{ return(sql) }}{% endmacro %}
{% macro after_commit(sql) %}{{ return(sql) }}{% endmacro %}

{% macro type_string() %}text{% endmacro %}
{% macro type_timestamp() %}timestamp{% endmacro %}
{% macro type_float() %}float{% endmacro %}
{% macro type_numeric() %}numeric(28, 6){% endmacro %}
{% macro type_bigint() %}bigint{% endmacro %}
{% macro type_int() %}integer{% endmacro %}
{% macro type_boolean() %}boolean{% endmacro %}

{% macro cast(field, type) %}cast({{ field }} as {{ type }}){% endmacro %}
{% macro safe_cast(field, type) %}cast({{ field }} as {{ type }}){% endmacro %}
{% macro cast_bool_to_text(field) %}cast({{ field }} as text){% endmacro %}
{% macro string_literal(value) %}'{{ value }}'{% endmacro %}
{% macro escape_single_quotes(expression) %}{{ expression | replace("'", "''") }}{% endmacro %}

{% macro except() %}except distinct{% endmacro %}
{% macro intersect() %}intersect distinct{% endmacro %}
{% macro equals(expr1, expr2) %}({{ expr1 }} is not distinct from {{ expr2 }}){% endmacro %}

{% macro any_value(expression) %}any_value({{ expression }}){% endmacro %}
{% macro bool_or(expression) %}bool_or({{ expression }}){% endmacro %}
{% macro listagg(measure, delimiter_text="','", order_by_clause=none, limit_num=none) -%}
  array_to_string(array_agg({{ measure }} {{ order_by_clause or '' }}), {{ delimiter_text }})
{%- endmacro %}

{% macro concat(fields) %}dbt_concat({{ ', '.join(fields) }}){% endmacro %}
{% macro hash(field) %}md5(cast({{ field }} as text)){% endmacro %}
{% macro length(expression) %}length({{ expression }}){% endmacro %}
{% macro position(substring_text, string_text) %}dbt_position({{ substring_text }}, {{ string_text }}){% endmacro %}
{% macro replace(field, old_chars, new_chars) %}replace({{ field }}, {{ old_chars }}, {{ new_chars }}){% endmacro %}
{% macro right(string_text, length_expression) %}right({{ string_text }}, {{ length_expression }}){% endmacro %}
{% macro split_part(string_text, delimiter_text, part_number) -%}
  dbt_split_part({{ string_text }}, {{ delimiter_text }}, {{ part_number }})
{%- endmacro %}

{% macro array_construct(inputs=[], data_type=none) %}dbt_array({{ inputs | join(', ') }}){% endmacro %}
{% macro array_append(array, new_element) %}dbt_array_append({{ array }}, {{ new_element }}){% endmacro %}
{% macro array_concat(array_1, array_2) %}dbt_array_concat({{ array_1 }}, {{ array_2 }}){% endmacro %}

{% macro current_timestamp() %}current_timestamp{% endmacro %}
{% macro current_timestamp_backcompat() %}current_timestamp{% endmacro %}
{% macro current_timestamp_in_utc_backcompat() %}current_timestamp{% endmacro %}
{% macro snapshot_get_time() %}current_timestamp{% endmacro %}
{% macro date(year, month, day) %}dbt_date({{ year }}, {{ month }}, {{ day }}){% endmacro %}
{% macro date_trunc(datepart, date) %}dbt_date_trunc('{{ datepart }}', {{ date }}){% endmacro %}
{% macro last_day(date, datepart) %}dbt_last_day('{{ datepart }}', {{ date }}){% endmacro %}
{% macro dateadd(datepart, interval, from_date_or_timestamp) -%}
  dbt_dateadd('{{ datepart }}', {{ interval }}, {{ from_date_or_timestamp }})
{%- endmacro %}
{% macro datediff(first_date, second_date, datepart) -%}
  dbt_datediff('{{ datepart }}', {{ first_date }}, {{ second_date }})
{%- endmacro %}
{% macro generate_series(upper_bound) %}select {{ upper_bound }} as generated_number{% endmacro %}
{% macro date_spine(datepart, start_date, end_date) -%}
  select dbt_date_spine({{ start_date }}, {{ end_date }}) as date_{{ datepart }}
{%- endmacro %}
{% macro get_intervals_between(start_date, end_date, datepart) -%}
  {{ return(run_query('select ' ~ dbt.datediff(start_date, end_date, datepart))[0][0]) }}
{%- endmacro %}
{% macro get_powers_of_two(upper_bound) %}{{ return(1) }}{% endmacro %}
