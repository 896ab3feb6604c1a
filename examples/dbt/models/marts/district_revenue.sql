select stations.district, sum(rides.fare_cents) as revenue_cents
from {{ ref('rides') }} as rides
join {{ ref('stg_stations') }} as stations on stations.station_id = rides.from_station_id
group by stations.district
