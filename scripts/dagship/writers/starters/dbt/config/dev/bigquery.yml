project: your-dev-project
