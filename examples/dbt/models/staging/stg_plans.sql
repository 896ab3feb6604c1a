select plan, unlock_cents, cents_per_minute
from {{ ref('plans') }}
