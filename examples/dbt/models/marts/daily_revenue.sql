{{ config(materialized='incremental', unique_key='ride_date') }}

select ride_date, count(*) as ride_count, sum(fare_cents) as revenue_cents
from {{ ref('rides') }}
{% if is_incremental() %}
where ride_date >= (select max(ride_date) from {{ this }})
{% endif %}
group by ride_date
