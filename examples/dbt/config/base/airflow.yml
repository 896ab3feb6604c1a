dag:
  dag_id: bike_hire
  description: Rides, revenue and station use
  schedule: "30 4 * * *"
  timezone: Europe/Amsterdam
  start_date: 2026-01-01
  max_active_runs: 1
default_args:
  owner: analytics
  retries: 1
  retry_delay: 5m
