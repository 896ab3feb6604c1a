path: local.duckdb
