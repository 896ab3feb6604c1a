"""Side-by-side measurement. A benchmark checks that the work was done; it never fails on a time."""

import json
import os
import statistics
import time

from tests.rig import tools


def seconds(*argv, **options):
    started = time.perf_counter()
    tools.run(*argv, **options)
    return time.perf_counter() - started


def interleaved(rounds, **contenders):
    """Each contender's median over `rounds`, taken in turn so that all meet the same noise."""
    samples = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            samples[name].append(measure())
    return {
        name: {key: statistics.median(sample[key] for sample in found) for key in found[0]}
        if isinstance(found[0], dict)
        else statistics.median(found)
        for name, found in samples.items()
    }


def show(title, figures, unit="s"):
    """Each figure, and its ratio to dagship's."""
    ours = figures["dagship"]
    others = (
        f"{name} {value:.3g} {unit} ({value / ours:.2f}x)" for name, value in figures.items() if name != "dagship"
    )
    print(f"\n{title}: dagship {ours:.3g} {unit}; {'; '.join(others)}", flush=True)


_LOAD = """
import gc, json, resource, sys, time
import airflow
try:
    from airflow.dag_processing.dagbag import DagBag
except ImportError:
    from airflow.models.dagbag import DagBag
from airflow.serialization import serialized_objects as module
serializer = getattr(module, "DagSerialization", None) or module.SerializedDAG
def megabytes():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() / 1e6
before, started = megabytes(), time.process_time()
bag = DagBag(sys.argv[1])
load, memory = time.process_time() - started, megabytes() - before
assert not bag.import_errors, bag.import_errors
# So that neither side pays here for the garbage of its load.
gc.collect()
started = time.process_time()
for dag in bag.dags.values():
    serializer.to_dict(dag)
tasks = sum(len(dag.tasks) for dag in bag.dags.values())
print(json.dumps({"load": load, "memory": memory, "serialize": time.process_time() - started, "tasks": tasks}))
"""


def airflow_load(python, folder, home):
    """CPU to load and serialize a folder, in a fresh process that has imported Airflow."""
    env = os.environ | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "600",
    }
    env["AIRFLOW__CORE__DAGS_FOLDER"] = str(folder)
    return json.loads(tools.run(python, "-c", _LOAD, folder, env=env).stdout.splitlines()[-1])
