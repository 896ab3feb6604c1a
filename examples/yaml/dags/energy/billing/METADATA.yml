schedule: 30 4 * * *
