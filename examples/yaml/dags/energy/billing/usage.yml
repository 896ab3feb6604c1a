# This lies in an hourly DAG, so a sensor waits for the last hour that has ended.
bash_command: echo "sum ${ task['energy/meters/clean_readings'].params.table } for {{ ds }}"
