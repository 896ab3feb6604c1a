params:
  table: energy.clean_readings
# The reference is the dependency.
bash_command: echo "clean ${ task['readings'].params.table } into ${ task.params.table }"
