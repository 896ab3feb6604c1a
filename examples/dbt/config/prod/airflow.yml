dags_path: gs://example-composer-prod/dags/bike_hire
default_args:
  retries: 3
failure_handlers:
  - type: slack
    connection_id: slack_alerts
