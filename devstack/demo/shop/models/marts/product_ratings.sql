select
    products.product_id,
    products.product_name,
    count(reviews.review_id) as reviews,
    round(avg(reviews.stars), 2) as stars
from {{ ref('stg_products') }} as products
left join {{ ref('int_verified_reviews') }} as reviews using (product_id)
group by products.product_id, products.product_name
