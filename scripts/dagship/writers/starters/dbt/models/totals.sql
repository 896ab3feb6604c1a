select count(*) as order_count, sum(amount) as revenue
from {{ ref('orders') }}
