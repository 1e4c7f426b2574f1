-- A review counts only if its author has had an order delivered.
select reviews.review_id, reviews.customer_id, reviews.product_id, reviews.stars
from {{ ref('stg_reviews') }} as reviews
where exists (
    select 1
    from {{ source('store', 'orders') }} as orders
    where orders.customer_id = reviews.customer_id
      and orders.status = 'delivered'
)
