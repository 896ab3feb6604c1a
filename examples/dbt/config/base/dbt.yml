target: env_execution
target_type: bigquery
vars:
  free_minutes: 10
