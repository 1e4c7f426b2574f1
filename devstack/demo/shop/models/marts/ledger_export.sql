-- The bookkeepers load this table by position, so an added column would break their import.
select * from {{ ref('int_order_totals') }}
