select from_station_id as station_id, ride_date, 1 as departures, 0 as arrivals
from {{ ref('stg_rides') }}
union all
select to_station_id, ride_date, 0, 1
from {{ ref('stg_rides') }}
