select ride_id, member_id, from_station_id, to_station_id, ride_date, minutes
from {{ raw_rides() }}
where minutes > 0
