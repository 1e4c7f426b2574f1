select
    ordered_on,
    count(distinct customer_id) as customers,
    sum(total) as revenue
from {{ ref('int_orders') }}
where status <> 'returned'
group by ordered_on
