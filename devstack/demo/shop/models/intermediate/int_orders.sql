select orders.*, totals.units, totals.net_total
from {{ ref('stg_orders') }} as orders
join {{ ref('int_order_totals') }} as totals using (order_id)
