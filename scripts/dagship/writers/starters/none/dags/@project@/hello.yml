operator: airflow.operators.bash.BashOperator
bash_command: echo "a run for {{ ds }}"
