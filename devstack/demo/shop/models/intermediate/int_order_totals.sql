select
    items.order_id,
    sum(items.quantity) as units,
    sum(items.quantity * products.price) as total,
    sum(items.quantity * products.net_price) as net_total
from {{ ref('stg_order_items') }} as items
join {{ ref('stg_products') }} as products using (product_id)
group by items.order_id
