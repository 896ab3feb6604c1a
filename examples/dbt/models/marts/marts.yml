models:
  - name: rides
    description: One row a ride, with its fare.
    config:
      meta:
        dagship:
          timeout: 30m
          resources:
            limits: {memory: 4Gi}
    columns:
      - name: ride_id
        data_tests: [unique, not_null]
      - name: fare_cents
        description: The plan's unlock fee, plus each minute past the free ones.
        data_tests: [not_null]
  - name: daily_revenue
    description: Rides and fares by day.
    columns:
      - name: ride_date
        data_tests: [unique]

unit_tests:
  - name: free_minutes_cost_nothing
    model: rides
    given:
      - input: ref('stg_rides')
        rows:
          - {ride_id: 1, member_id: 1, minutes: 8}
          - {ride_id: 2, member_id: 1, minutes: 12}
      - input: ref('stg_members')
        rows:
          - {member_id: 1, plan: casual}
      - input: ref('stg_plans')
        rows:
          - {plan: casual, unlock_cents: 100, cents_per_minute: 15}
    expect:
      rows:
        - {ride_id: 1, fare_cents: 100}
        - {ride_id: 2, fare_cents: 130}
