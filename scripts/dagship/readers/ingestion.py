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
    # The tasks of each sync in order, under the id of its last task.
    chains: dict[str, list[Task]] = field(default_factory=dict)
    # The id of each sync's last task, under the sync's task id and also under its connection's key.
    last_task: dict[str, str] = field(default_factory=dict)

    def before(self, tasks: Sequence[Task], placed: Collection[str] = ()) -> list[Task]:
        """Return `tasks` with the syncs that they wait for.

        `placed` holds the syncs that a source names. Every other sync comes before all the tasks.
        """
        general = tuple(name for name in self.chains if name not in placed)
        needed = set(general)
        for task in tasks:
            needed.update(task.upstream)
        result: list[Task] = []
        for name, chain in self.chains.items():
            if name in needed:
                result += chain
        task_ids = {task.id for task in tasks}
        for task in tasks:
            # Only the first tasks need the edge, since the others come after them.
            if general and task_ids.isdisjoint(task.upstream):
                task = task._replace(upstream=task.upstream + general)
            result.append(task)
        return result


def read(settings: Settings) -> Syncs:
    syncs = Syncs()
    airbyte = settings.airbyte
    if airbyte is None:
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
        chain = [Task(sync.task_id, SYNC, arguments=common | sync.given("task_id"), where=where)]
        if sync.asynchronous:
            # The operator only starts the job and returns its id, so a sensor waits for the job's end.
            wait = common | sync.given("task_id", "connection_id", "asynchronous", "wait_seconds")
            wait |= {
                "airbyte_job_id": f"{{{{ ti.xcom_pull(task_ids='{sync.task_id}') }}}}",
                "poke_interval": sync.wait_seconds or 3,
                "timeout": sync.timeout or 3600,
            }
            chain.append(Task(f"{sync.task_id}.wait", SENSOR, upstream=(sync.task_id,), arguments=wait, where=where))
        syncs.chains[chain[-1].id] = chain
        syncs.last_task[sync.task_id] = syncs.last_task[key] = chain[-1].id
    BadInput.raise_all(problems)
    return syncs
