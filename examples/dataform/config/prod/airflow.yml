dags_path: gs://example-composer-prod/dags/library_vault
