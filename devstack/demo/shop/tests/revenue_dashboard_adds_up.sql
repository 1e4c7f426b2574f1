{{ config(meta={'tidegate.asset': 'exposure.shop.revenue_dashboard'}) }}

-- Both charts have revenue, and the daily one, which leaves out returns, has no more of it.
select *
from (select sum(revenue) as by_day from {{ ref('daily_revenue') }})
cross join (select sum(revenue) as by_country from {{ ref('revenue_by_country') }})
where not coalesce(by_day > 0 and by_day <= by_country, false)
