type: k8s
image:
  repository: europe-docker.pkg.dev/example-data/pipelines/bike-hire
