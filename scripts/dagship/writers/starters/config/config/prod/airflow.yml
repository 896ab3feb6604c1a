dags_path: gs://your-prod-composer-bucket/dags/@project@
