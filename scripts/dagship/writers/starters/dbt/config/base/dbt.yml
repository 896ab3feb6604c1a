target_type: bigquery
