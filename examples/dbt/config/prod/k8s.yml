envs:
  GCP_PROJECT: example-data-prod
