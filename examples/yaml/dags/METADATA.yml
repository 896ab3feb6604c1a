timezone: Europe/Amsterdam
start_date: 2026-01-01
default_args:
  owner: energy
  operator: airflow.operators.bash.BashOperator
