operator: airflow.operators.bash.BashOperator
bash_command: echo "fetch the prices of {{ ds }} into gs://${ client_cloud.bucket }"
