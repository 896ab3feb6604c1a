select station_id, name as station, district, docks
from {{ ref('stations') }}
