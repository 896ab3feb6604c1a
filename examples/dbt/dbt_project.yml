name: bike_hire
version: "1.0.0"
profile: bike_hire

models:
  bike_hire:
    staging:
      +materialized: view
      +schema: staging
    intermediate:
      +materialized: ephemeral
    marts:
      +materialized: table
