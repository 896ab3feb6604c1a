snapshots:
  - name: member_plans
    relation: ref('stg_members')
    config:
      schema: history
      unique_key: member_id
      strategy: check
      check_cols: [plan]
