sources:
  - name: hire
    schema: hire_raw
    tables:
      - name: rides
        config:
          meta:
            dagship:
              airbyte: POSTGRES_BQ_CONNECTION

models:
  - name: stg_rides
    columns:
      - name: ride_id
        data_tests: [unique, not_null]
      - name: member_id
        data_tests:
          - relationships:
              arguments:
                to: ref('stg_members')
                field: member_id
  - name: stg_members
    columns:
      - name: member_id
        data_tests: [unique]
  - name: stg_stations
    columns:
      - name: station_id
        data_tests: [unique]
