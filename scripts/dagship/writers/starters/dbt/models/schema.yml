models:
  - name: totals
    columns:
      - name: revenue
        data_tests: [not_null]
