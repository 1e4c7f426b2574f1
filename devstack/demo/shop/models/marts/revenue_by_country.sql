select c.country, count(*) as orders, sum(t.total) as revenue
from {{ source('store', 'orders') }} o
join {{ ref('stg_customers') }} c on c.customer_id = o.customer_id
join {{ ref('int_order_totals') }} t on t.order_id = o.order_id
group by c.country
