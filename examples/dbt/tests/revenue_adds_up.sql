select 1 as mismatch
from (select sum(revenue_cents) as total from {{ ref('daily_revenue') }}) as by_day
cross join (select sum(revenue_cents) as total from {{ ref('district_revenue') }}) as by_district
where by_day.total != by_district.total
