select review_id, customer_id, product_id, stars
from {{ source('store', 'reviews') }}
