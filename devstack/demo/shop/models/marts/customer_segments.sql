select
    customer_id,
    case
        when orders = 0 then 'prospect'
        when last_ordered_on < date '2025-05-01' then 'lapsed'
        when revenue >= 1500 then 'regular'
        else 'occasional'
    end as segment
from {{ ref('customer_value') }}
