select station_id, ride_date, sum(arrivals) - sum(departures) as bikes_gained
from {{ ref('station_events') }}
group by station_id, ride_date
