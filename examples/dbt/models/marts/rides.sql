select
    rides.ride_id,
    rides.member_id,
    rides.from_station_id,
    rides.ride_date,
    rides.minutes,
    plans.unlock_cents
        + greatest(rides.minutes - {{ var('free_minutes') }}, 0) * plans.cents_per_minute as fare_cents
from {{ ref('stg_rides') }} as rides
join {{ ref('stg_members') }} as members on members.member_id = rides.member_id
join {{ ref('stg_plans') }} as plans on plans.plan = members.plan
