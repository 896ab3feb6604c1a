dags_path: gs://example-composer-dev/dags/library_vault
