job:
  owner: pricing
  retries: 1
  retry_delay: 5
  backfill: no
  depends_on_past: no
client_cloud:
  type: google
  db_engine: bigquery
  db_conn_id: google_cloud
  project_id: example-energy
  dataset_id: prices
  bucket: example-energy-landing
  timezone: Europe/Amsterdam
