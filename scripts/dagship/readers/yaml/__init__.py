"""DAGs from YAML files: the model tree and jobs."""
