"""What Airflow made of the DAG files, compared with the graph that they were written from."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dagship import log
from dagship.config.execution import Kubernetes
from dagship.config.settings import Settings
from dagship.config.tree import Map, leaves
from dagship.errors import Problem, Where, some, typo_hint
from dagship.graph.model import Dag

# The keys that are meant for a pod, though an older provider may not take them.
_POD_KEYS = Kubernetes.passes | Kubernetes.model_fields.keys()
_UPGRADE = "Remove it, or upgrade the environment's Kubernetes provider."


def differences(seen: Any, dags: Sequence[Dag], content: Mapping[str, bytes], settings: Settings) -> Iterator[Problem]:
    """`seen` is the answer of the probe that loaded the files of `content` in Airflow."""
    yield from _import_errors(seen, dags, content, settings)
    for dag in dags:
        if f"{dag.id}.py" not in seen["errors"]:
            yield from _in_dag(dag, seen["dags"].get(dag.id), settings)
    yield from _faults(seen, dags, settings)


def _import_errors(
    seen: Any, dags: Sequence[Dag], content: Mapping[str, bytes], settings: Settings
) -> Iterator[Problem]:
    by_file = {f"{dag.id}.py": dag for dag in dags}
    for name, traceback in seen["errors"].items():
        frame = re.search(rf'{re.escape(name)}", line (\d+)', traceback)
        line = int(frame[1]) if frame else 1
        if name in by_file:
            where = _source(by_file[name], content[name], line)
        else:
            where = Where(settings.root / "dags" / name, line)
        fix = "Add its package to airflow_packages in airflow.yml." if "ModuleNotFoundError" in traceback else ""
        yield Problem(f"Airflow {seen['version']} cannot load {name}: {_last_exception(traceback)}", where, fix)


def _last_exception(traceback: str) -> str:
    """The text from the last line that names an exception. If none does, it is the last line that is not indented."""
    parts = re.split(r"\n(?=\S)", traceback.strip())
    start = -1
    for index, part in enumerate(parts):
        if re.match(r"[\w.]+(Error|Exception|Warning)\b", part):
            start = index
    return " ".join(parts[start:])


def _in_dag(dag: Dag, loaded: Any, settings: Settings) -> Iterator[Problem]:
    if loaded is None:
        yield Problem(f'Airflow does not find the DAG "{dag.id}"', dag.where, "Check .airflowignore.")
        return
    expected = {task.id: sorted(set(task.upstream)) for task in dag.tasks}
    actual = loaded["tasks"]
    wrong = [task_id for task_id in expected.keys() | actual if expected.get(task_id) != actual.get(task_id)]
    if wrong:
        yield Problem(f'in "{dag.id}" Airflow sees other tasks or edges than the graph has: {some(wrong)}', dag.where)
    yield from _left_out(dag, loaded["left_out"])
    for key in sorted(_POD_KEYS.intersection(loaded["defaults_left_out"])):
        where = _in_config(settings, key) or dag.where
        yield Problem(f'KubernetesPodOperator takes no "{key}", so default_args cannot set it', where, _UPGRADE)


def _faults(seen: Any, dags: Sequence[Dag], settings: Settings) -> Iterator[Problem]:
    """A fault that comes from one line of config is reported once, however many tasks have it."""
    tasks = {(dag.id, task.id): task for dag in dags for task in dag.tasks}
    by_file = {f"{dag.id}.py": dag.where for dag in dags}
    for dag_id, loaded in seen["dags"].items():
        of_file = by_file.get(loaded["file"]) or Where(settings.root / "dags" / loaded["file"])
        for task_id, message, clue in loaded["faults"]:
            task = tasks.get((dag_id, task_id))
            in_config = None
            if task and task.runs_engine and clue is not None:
                in_config = _in_config(settings, str(clue))
            if in_config:
                fix = _UPGRADE if message.startswith("KubernetesPodOperator takes no") else ""
                yield Problem(message, in_config, fix)
            else:
                name = f"{dag_id} / {task_id}" if task_id else dag_id
                where = task.where if task and task.where else of_file
                yield Problem(f"{name}: {message}", where)


def _in_config(settings: Settings, clue: str) -> Where | None:
    """Where a pod's settings have `clue` as a key or a value."""
    for stem in ("cosmos", "k8s", "airflow"):
        for path, value in leaves(settings.trees.get(stem)):
            if stem == "airflow" and "default_args" not in path:
                continue
            if clue in path:
                return settings.where(stem, *path[: path.index(clue) + 1])
            if str(value) == clue:
                return settings.where(stem, *path)
    return None


def _left_out(dag: Dag, left_out: Mapping[str, list[list[str]]]) -> Iterator[Problem]:
    """A key that the operator does not take is a mistake if it is near one that it does take."""
    for task in dag.tasks:
        if task.id not in left_out:
            continue
        keys, taken = left_out[task.id]
        for key in keys:
            message = f'{task.operator.rpartition(".")[2]} takes no "{key}"'
            where = task.values.at.get(key, task.where) if isinstance(task.values, Map) else task.where
            if key in _POD_KEYS and task.operator.endswith("PodOperator"):
                yield Problem(message, where, _UPGRADE)
            elif key != "sql" and (hint := typo_hint(key, taken)):
                yield Problem(message, where, f"{hint} If it is only for references and rules, put it under `params`.")
            elif key != "sql":
                log.warn(f"{message}, so only references and rules see it", where)


def _source(dag: Dag, text: bytes, line: int) -> Where:
    """The file of the task that a line of the generated DAG makes or imports."""
    statement = "".join(text.decode().split("\n")[line - 1 : line + 2])
    # A task's call ends with `dag=dag`, and what follows belongs to the next task.
    statement = statement.partition("dag=dag")[0]
    for task in dag.tasks:
        makes_task = f"task_id={task.id!r}" in statement
        imports_operator = " import " in statement and task.operator.rpartition(".")[2] in statement
        if makes_task or imports_operator:
            return task.where or dag.where
    return dag.where
