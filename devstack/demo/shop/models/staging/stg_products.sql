select
    product_id,
    name as product_name,
    category,
    {{ euros('price_cents') }} as price
from {{ source('store', 'products') }}
