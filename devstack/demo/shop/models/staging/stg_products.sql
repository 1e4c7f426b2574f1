select
    product_id,
    name as product_name,
    category,
    {{ euros('price_cents') }} as price,
    {{ euros('(price_cents - vat_cents)') }} as net_price
from {{ source('store', 'products') }}
