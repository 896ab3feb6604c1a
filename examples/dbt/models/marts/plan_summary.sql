select plan, count(*) as member_count, sum(spent_cents) as revenue_cents
from {{ ref('member_totals') }}
group by plan
