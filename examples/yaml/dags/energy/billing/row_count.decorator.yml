target_pattern: BashOperator
execution_rule: after
operator: airflow.operators.bash.BashOperator
bash_command: echo "count the rows that ${ task.task_id } wrote"
