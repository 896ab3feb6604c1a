resources:
  requests: {cpu: 500m, memory: 2Gi}
  limits: {memory: 2Gi}
