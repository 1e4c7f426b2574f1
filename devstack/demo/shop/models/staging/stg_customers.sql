select
    customer_id,
    lower(email) as email,
    country,
    signed_up_on
from {{ source('store', 'customers') }}
