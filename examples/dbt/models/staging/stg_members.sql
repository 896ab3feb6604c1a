select member_id, plan, joined_on
from {{ ref('members') }}
