select
    ordered_on,
    count(distinct customer_id) as customers,
    sum(totals.total) as revenue
from {{ ref('int_orders') }}
join {{ ref('int_order_totals') }} as totals using (order_id)
where status <> 'returned'
group by ordered_on
