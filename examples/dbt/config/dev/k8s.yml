envs:
  GCP_PROJECT: example-data-dev
