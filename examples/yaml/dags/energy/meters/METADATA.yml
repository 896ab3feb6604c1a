schedule: "@hourly"
