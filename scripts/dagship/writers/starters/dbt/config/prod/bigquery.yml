project: your-prod-project
