project_name: @project@
dag:
  schedule: "@daily"
