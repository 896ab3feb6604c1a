image:
  repository: europe-docker.pkg.dev/your-project/pipelines/@image@
