config:
  job:
    description: Day-ahead prices
    schedule: "@daily"
    start_date: 2026-01-01
tasks:
  - fetch_prices
  - publish_prices
relationships:
  - fetch_prices: publish_prices
