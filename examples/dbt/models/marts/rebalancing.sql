select stations.station, balance.ride_date, -balance.bikes_gained as bikes_to_bring
from {{ ref('station_balance') }} as balance
join {{ ref('stg_stations') }} as stations on stations.station_id = balance.station_id
where balance.bikes_gained < 0
