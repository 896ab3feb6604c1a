operator: airflow.operators.bash.BashOperator
bash_command: echo "load them into ${ client_cloud.dataset_id }.day_ahead"
