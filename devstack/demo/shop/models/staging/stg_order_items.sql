select order_id, line_number, product_id, quantity
from {{ source('store', 'order_items') }}
