project_name: library_vault
dag:
  schedule: "0 3 * * *"
  start_date: 2026-01-01
  max_active_runs: 1
