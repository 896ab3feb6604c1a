dags_path: gs://example-composer-dev/dags/bike_hire
