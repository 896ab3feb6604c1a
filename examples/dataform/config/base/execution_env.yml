image:
  repository: europe-docker.pkg.dev/example-library/pipelines/vault
