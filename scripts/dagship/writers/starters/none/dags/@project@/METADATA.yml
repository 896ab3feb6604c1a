schedule: "@daily"
