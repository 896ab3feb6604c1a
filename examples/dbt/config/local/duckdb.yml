path: bike_hire.duckdb
schema: main
threads: 4
