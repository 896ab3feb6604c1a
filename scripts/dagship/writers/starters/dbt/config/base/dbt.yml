target_type: bigquery
dbt_version: "1.11"
