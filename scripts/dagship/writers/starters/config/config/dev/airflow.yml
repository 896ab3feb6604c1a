dags_path: gs://your-dev-composer-bucket/dags/@project@
