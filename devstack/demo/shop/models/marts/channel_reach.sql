{% set channels = ['web', 'app', 'phone'] %}

select
    date_trunc('month', ordered_on) as month,
    {% for channel in channels -%}
    count(distinct case when channel = '{{ channel }}' then customer_id end) as {{ channel }}_customers
    {{- "," if not loop.last }}
    {% endfor %}
from {{ source('store', 'orders') }}
group by 1
