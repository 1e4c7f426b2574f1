{{ config(materialized='incremental', unique_key='order_id') }}

select order_id, customer_id, ordered_on, status
from {{ source('store', 'orders') }}
{% if is_incremental() %}
where ordered_on >= (select max(ordered_on) - 7 from {{ this }})
{% endif %}
