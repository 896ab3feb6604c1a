"""The sync tasks of airbyte.yml."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from dagship.config.settings import Settings
from dagship.errors import BadInput, Problem, nearest
from dagship.graph import connections
from dagship.graph.model import Task

SYNC = "airflow.providers.airbyte.operators.airbyte.AirbyteTriggerSyncOperator"
SENSOR = "airflow.providers.airbyte.sensors.airbyte.AirbyteJobSensor"


@dataclass(frozen=True)
class Syncs:
    # Each sync as its tasks in order, under the id of the last one.
    chains: dict[str, list[Task]] = field(default_factory=dict)
    # That last id, by the sync's task id and by its connection's key.
    last_task: dict[str, str] = field(default_factory=dict)

    def before(self, tasks: Sequence[Task], placed: Collection[str] = ()) -> list[Task]:
        """`tasks` with the syncs that they wait for. A sync that no source names comes before them all."""
        general = tuple(name for name in self.chains if name not in placed)
        needed = {*general, *(name for task in tasks for name in task.upstream if name in self.chains)}
        if general:
            own = {task.id for task in tasks}
            tasks = [
                task._replace(upstream=task.upstream + general) if own.isdisjoint(task.upstream) else task
                for task in tasks
            ]
        return [task for name, chain in self.chains.items() if name in needed for task in chain] + list(tasks)


def read(settings: Settings) -> Syncs:
    syncs = Syncs()
    if (airbyte := settings.airbyte) is None:
        return syncs
    problems = []
    for index, sync in enumerate(airbyte.tasks):
        where = settings.where("airbyte", "tasks", index, "connection_id")
        reference = connections.REFERENCE.fullmatch(sync.connection_id)
        key = reference[1] if reference else sync.connection_id
        if ("$" in sync.connection_id and key not in airbyte.connections) or "env_var" in sync.connection_id:
            fix = nearest(key, airbyte.connections) or "Add it to `connections`, or write the connection's id."
            problems.append(Problem(f"nothing fills {sync.connection_id}", where, fix))
        elif not reference and key in airbyte.connections:
            problems.append(Problem(f"{key} is a connection's key, not its id", where, f"Write ${{{key}}}."))
        if sync.task_id in syncs.last_task:
            problems.append(Problem(f'two tasks have the id "{sync.task_id}"', where, "Rename one."))
        common = {"airbyte_conn_id": airbyte.airbyte_connection_id}
        chain = [Task(sync.task_id, SYNC, (), common | sync.given("task_id"), where)]
        if sync.asynchronous:
            wait = common | sync.given("task_id", "connection_id", "asynchronous", "wait_seconds")
            wait |= {
                "airbyte_job_id": f"{{{{ ti.xcom_pull(task_ids='{sync.task_id}') }}}}",
                "poke_interval": sync.wait_seconds or 3,
                "timeout": sync.timeout or 3600,
            }
            chain.append(Task(f"{sync.task_id}.wait", SENSOR, (sync.task_id,), wait, where))
        syncs.chains[chain[-1].id] = chain
        syncs.last_task[sync.task_id] = syncs.last_task[key] = chain[-1].id
    BadInput.raise_all(problems)
    return syncs
