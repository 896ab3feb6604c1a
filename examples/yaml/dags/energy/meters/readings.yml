params:
  table: energy.readings
bash_command: echo "load ${ task.params.table } up to {{ data_interval_end }}"
