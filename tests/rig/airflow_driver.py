"""Runs under Airflow's Python: `dag.test()` for each run that is asked for."""

import json
import sys

import airflow
import pendulum
from airflow.models.dagrun import DagRun

try:
    from airflow.dag_processing.dagbag import DagBag
except ImportError:
    from airflow.models.dagbag import DagBag

folder, runs, answer = sys.argv[1:]
bag = DagBag(folder)
assert not bag.import_errors, bag.import_errors
results = []
for run in json.loads(runs):
    options = {"run_conf": run.get("conf")}
    if "date" in run:
        options["execution_date" if airflow.__version__ < "3" else "logical_date"] = pendulum.parse(run["date"])
    if "run_id" in run:
        # dag.test() has no argument for it, and a pod is found again by its run's id.
        DagRun.generate_run_id = staticmethod(lambda *_, name=run["run_id"], **__: name)
    done = bag.dags[run["dag"]].test(**options)
    states = {task.task_id: getattr(task.state, "value", task.state) for task in done.get_task_instances()}
    results.append({"state": getattr(done.state, "value", done.state), "tasks": states})
with open(answer, "w") as file:
    json.dump(results, file)
