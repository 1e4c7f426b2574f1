-- The tables that the shop's loader would fill. Arithmetic on row numbers keeps them the same.
create schema raw;

create table raw.customers as
select
    i::integer as customer_id,
    'customer-' || i || '@example.com' as email,
    ['DE', 'FR', 'NL', 'ES', 'SE'][1 + i * 7 % 5] as country,
    date '2024-01-01' + (i * 3 % 300)::integer as signed_up_on
from range(1, 121) as numbers(i);

create table raw.products as
select
    i::integer as product_id,
    ['Rope', 'Lantern', 'Chart', 'Oilskin'][1 + i % 4] || ' no. ' || i as name,
    ['rigging', 'lights', 'navigation', 'clothing'][1 + i % 4] as category,
    (450 + i * 275)::integer as price_cents,
    (price_cents * if(category = 'navigation', 7 / 107, 19 / 119))::integer as vat_cents
from range(1, 25) as numbers(i);

create table raw.orders as
select
    i::integer as order_id,
    -- Guests order without an account.
    case when i % 11 <> 0 then (1 + (i * i + i // 7) % 120)::integer end as customer_id,
    date '2025-01-01' + (i // 5)::integer as ordered_on,
    ['delivered', 'delivered', 'shipped', 'delivered', 'placed', 'delivered', 'returned'][1 + i % 7]
        as status,
    ['web', 'app', 'phone'][1 + i * i % 7 % 3] as channel
from range(1, 901) as numbers(i);

create table raw.order_items as
select
    order_id,
    line::integer as line_number,
    (1 + (order_id * 5 + line * 7) % 24)::integer as product_id,
    (1 + (order_id + line) % 3)::integer as quantity
from raw.orders, range(1, 4) as lines(line)
where line <= 1 + order_id % 3;

create table raw.reviews as
select
    i::integer as review_id,
    (1 + i * 13 % 120)::integer as customer_id,
    (1 + i * 5 % 24)::integer as product_id,
    (1 + i * i % 7 % 5)::integer as stars
from range(1, 201) as numbers(i);
