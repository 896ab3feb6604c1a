airbyte_connection_id: airbyte_default
tasks:
  - task_id: sync_rides
    connection_id: ${POSTGRES_BQ_CONNECTION}
    timeout: 600
connections:
  POSTGRES_BQ_CONNECTION:
    name: rides_to_bigquery
    sourceId: 5d1f0c3a-6a55-4b0e-9d0b-7c1a2f3e4b51
    destinationId: 9b7e2c44-1f0d-4c6a-8e21-3a5b6c7d8e92
    namespaceDefinition: customformat
    namespaceFormat: hire_raw
    status: active
    syncCatalog:
      streams:
        - stream:
            name: rides
          config:
            syncMode: full_refresh
            destinationSyncMode: overwrite
