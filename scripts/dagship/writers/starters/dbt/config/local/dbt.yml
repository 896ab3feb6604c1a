target: local
target_type: duckdb
