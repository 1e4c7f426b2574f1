with source as (

    select * from {{ source('store', 'orders') }}

)

select
    order_id,
    customer_id,  -- null for guests
    customer_id is null as is_guest,
    ordered_on,
    status,
    channel
from source
