{# Stand-ins for dbt's own macros. Their output is analysed and never run, so each only has to
   use its arguments as the real one does, in SQL that every dialect can parse. #}

{% macro statement(name=none, fetch_result=false, auto_begin=true, language='sql') %}
  {%- do run_query(caller()) -%}
{% endmacro %}
{% macro get_columns_in_relation(relation) %}{{ return(adapter.get_columns_in_relation(relation)) }}{% endmacro %}
{% macro load_relation(relation) %}{{ return(relation) }}{% endmacro %}
{% macro load_cached_relation(relation) %}{{ return(relation) }}{% endmacro %}
{% macro should_full_refresh() %}{{ return(not is_incremental()) }}{% endmacro %}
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
