"""jobs/: a folder with a job.yml is a DAG."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from dagship import files, log
from dagship.config import relative_dates, yaml_file
from dagship.config.airflow import FailureHandler
from dagship.config.job_layers import FOLDER, SANDBOX, SLACK_KEYS, JobLayers
from dagship.config.jobs import JobConfig, JobDagSettings, JobFile, JobTasks
from dagship.config.relative_dates import Relative
from dagship.config.settings import Settings
from dagship.config.tree import Map, branch, locate, merge
from dagship.config.yaml_dags import TaskFile
from dagship.errors import BadInput, Problem, Where, collect, nearest
from dagship.graph import ids, schedules
from dagship.graph.drafts import Folder
from dagship.graph.model import Dag
from dagship.readers import engine_dag
from dagship.readers.yaml import sql_tasks, task_files


def read(settings: Settings, committed: datetime, problems: list[Problem]) -> list[Folder]:
    found: dict[str, dict[str, Path]] = {}
    for name, file in files.walk(settings.root / FOLDER, settings.root):
        path = Path(file)
        is_yaml = path.suffix in yaml_file.SUFFIXES and "/." not in f"/{name}"
        if is_yaml and found.setdefault(name.rpartition("/")[0], {}).setdefault(path.stem, path) is not path:
            problems += yaml_file.both_suffixes(path).problems
    shared = _shared(settings, found.pop("", {}), problems)
    folders = []
    for name, paths in sorted(found.items()):
        if "job" in paths and "/" not in name:
            layers = [paths, found.get(f"{name}/{SANDBOX}", {})]
            folder = None
            if shared is not None:
                with collect(problems):
                    folder = _job(settings, name, shared, layers, committed, problems)
            folders.append(folder or _unread(name, layers, problems))
        elif name.partition("/")[2] != SANDBOX:
            problems.append(
                Problem(
                    "this folder is no job", Where(settings.root / FOLDER / name, 0), "A job is jobs/<name>/job.yml."
                )
            )
    return folders


def _shared(settings: Settings, paths: dict[str, Path], problems: list[Problem]) -> JobLayers | None:
    """The global.yml files; None if one cannot be read."""
    problems += [
        Problem("only global.yml belongs here", Where(path), "A job is a folder with a job.yml.")
        for stem, path in paths.items()
        if stem != "global"
    ]
    with collect(problems):
        return JobLayers.read(settings.root, settings.env, settings.unmerged.get("global", ()))
    return None


def _unread(name: str, layers: list[dict[str, Path]], problems: list[Problem]) -> Folder:
    dag = task_files.stand_in(name, f"{FOLDER}/{name}", Where(layers[0]["job"]))
    folder = Folder(dag.path, dag, is_broken=True)
    for stem, path in _task_paths(layers).items():
        task_files.add(folder, stem, path, None, problems)
    return folder


def _task_paths(layers: list[dict[str, Path]]) -> dict[str, Path]:
    return {stem: path for layer in layers for stem, path in layer.items() if stem != "job"}


def _layered(stem: str, layers: list[dict[str, Path]]) -> Map:
    first, *others = (yaml_file.load(layer[stem]) for layer in layers if stem in layer)
    return TaskFile.overlay(first, others[0]) if others else first


def _job(
    settings: Settings,
    name: str,
    shared: JobLayers,
    layers: list[dict[str, Path]],
    committed: datetime,
    problems: list[Problem],
) -> Folder:
    job = shared.of(name, layers[0]["job"], layers[1].get("job"))
    if not job.is_sandboxed:
        layers = layers[:1]
    tree, values = job.file, job.values
    before = len(problems)
    with collect(problems):
        file = JobFile.read(tree)
    config = JobConfig.read(values)
    BadInput.raise_all(problems[before:])
    if ids.legal(name) != name or (config.job and config.job.id not in (None, name)):
        raise BadInput(
            "a job's id is its folder's name, of letters, digits, _ and -",
            locate(values, ["job", "id"]) if ids.legal(name) == name else tree.where,
        )

    defaults = merge(Map(tree.where), values.get("task") or Map(tree.where)).without(*SLACK_KEYS)
    dag = _dag(settings, name, tree.where, config, defaults, committed, is_active=file.status)
    names = task_files.shared_names(settings) | {"job": {**(values.get("job") or {}), "id": name}}
    if config.client_cloud:
        names["client_cloud"] = {"db_location": "EU", "timezone": "UTC", **values["client_cloud"]}
    folder = Folder(dag.path, dag, names, partial(sql_tasks.as_operator, config.client_cloud, settings.root), defaults)
    _add_tasks(folder, file, tree, layers, problems)
    for node in folder.nodes:
        problems += sql_tasks.outside_environment(node.data, branch(job.from_environment, "client_cloud"))
    return folder


def _dag(
    settings: Settings,
    name: str,
    where: Where,
    config: JobConfig,
    defaults: Map,
    committed: datetime,
    *,
    is_active: bool,
) -> Dag:
    job, task = config.job or JobDagSettings(), config.task or JobTasks()
    zone = config.client_cloud.timezone if config.client_cloud else "UTC"
    start = job.start_date or (relative_dates.parse("today") if job.backfill and job.schedule else None)
    dates = {"start": start, "end": job.end_date}
    arguments: dict[str, Any] = {
        f"{key}_date": date.at(committed.astimezone(ZoneInfo(zone))) if isinstance(date, Relative) else date
        for key, date in dates.items()
    }
    arguments |= {
        "schedule": job.schedule,
        "timezone": zone,
        "catchup": job.backfill,
        "max_active_runs": job.max_active_runs,
    }
    arguments |= {
        "max_active_tasks": job.concurrency,
        "description": job.description,
        "tags": job.client and [job.client],
    }
    if not is_active:
        # With no run allowed to be active, starting it by hand does nothing either.
        arguments |= {"schedule": None, "is_paused_upon_creation": True, "max_active_runs": 0}
    inherited = ("owner", "email", "email_on_failure", "email_on_retry", "depends_on_past", "retries", "retry_delay")
    default_args = {
        key: getattr(job, key) for key in inherited if getattr(job, key) is not None
    } | task_files.default_arguments(defaults, zone)
    arguments = {key: value for key, value in arguments.items() if value is not None}
    schedule = schedules.take(arguments, default_args, where)
    handlers = engine_dag.handlers(settings.airflow.failure_handlers)
    if task.slack_on_failure:
        (slack,) = engine_dag.handlers([FailureHandler(type="slack", connection_id=task.slack_conn_id)])
        handlers += (slack | ({"channel": task.slack_channel} if task.slack_channel else {}),)
    relative = {key: date.text for key, date in dates.items() if isinstance(date, Relative)}
    sensors = config.sensors.given() if config.sensors else {}
    return Dag(
        id=name,
        where=where,
        schedule=schedule,
        arguments=arguments,
        default_args=default_args,
        failure_handlers=handlers,
        path=f"{FOLDER}/{name}",
        sensors=sensors,
        relative_dates=relative,
    )


def _add_tasks(
    folder: Folder, file: JobFile, tree: Map, layers: list[dict[str, Path]], problems: list[Problem]
) -> None:
    paths, nodes = _task_paths(layers), {}
    for index, name in enumerate(sorted(paths) if file.tasks is None else file.tasks):
        if name in nodes or name not in paths:
            message = f'"{name}" is listed twice' if name in nodes else f"there is no {name}.yml in this job"
            problems.append(
                Problem(message, locate(tree, ["tasks", index]), "" if name in nodes else nearest(name, paths))
            )
            continue
        data = None
        with collect(problems):
            data = _layered(name, layers)
        nodes[name] = task_files.add(folder, name, paths[name], data, problems)
    for name in sorted(paths.keys() - nodes.keys()):
        log.warn("this task never runs: job.yml does not list it", Where(paths[name], 0))
    for index, pairs in enumerate(file.relationships):
        for before, afters in pairs.items():
            unknown = [name for name in (before, *afters) if name not in nodes]
            where = locate(tree, ["relationships", index, before])
            problems += [
                Problem(f'"{name}" is not among this job\'s tasks', where, nearest(name, nodes))
                for name in unknown
                if name not in (file.tasks or ())
            ]
            for after in () if unknown else afters:
                nodes[after].needs.append(nodes[before])
