select
    customers.customer_id,
    customers.country,
    count(orders.order_id) as orders,
    coalesce(sum(orders.net_total), 0) as revenue,
    max(orders.ordered_on) as last_ordered_on
from {{ ref('stg_customers') }} as customers
left join {{ ref('int_orders') }} as orders using (customer_id)
group by customers.customer_id, customers.country
