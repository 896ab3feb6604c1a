select
    members.member_id,
    members.plan,
    count(rides.ride_id) as ride_count,
    coalesce(sum(rides.fare_cents), 0) as spent_cents
from {{ ref('stg_members') }} as members
left join {{ ref('rides') }} as rides on rides.member_id = members.member_id
group by members.member_id, members.plan
