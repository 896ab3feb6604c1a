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
from dagship.graph.drafts import Draft, Folder
from dagship.graph.model import Dag
from dagship.readers import engine_dag
from dagship.readers.yaml import sql_tasks, task_files

# This maps the YAML files of one folder by their names without the suffix.
Paths = dict[str, Path]
# These keys of the `job` section become Airflow's `default_args`.
_TASK_DEFAULTS = ("owner", "email", "email_on_failure", "email_on_retry", "depends_on_past", "retries", "retry_delay")


def read(settings: Settings, committed: datetime, problems: list[Problem]) -> list[Folder]:
    """Relative dates count from `committed`."""
    by_folder = _list_files(settings.root, problems)
    shared = _shared(settings, by_folder.pop("", {}), problems)
    folders = []
    for name, paths in sorted(by_folder.items()):
        if "job" in paths and "/" not in name:
            # A job's files come in two layers: its own folder, and the sandbox folder within that.
            layers = [paths, by_folder.get(f"{name}/{SANDBOX}", {})]
            folder = None
            if shared is not None:
                with collect(problems):
                    folder = _job(settings, name, shared, layers, committed, problems)
            folders.append(folder or _broken_job(name, layers, problems))
        elif name.partition("/")[2] != SANDBOX:
            where = Where(settings.root / FOLDER / name, 0)
            problems.append(Problem("this folder is no job", where, "A job is jobs/<name>/job.yml."))
    return folders


def _list_files(root: Path, problems: list[Problem]) -> dict[str, Paths]:
    by_folder: dict[str, Paths] = {}
    for name, file in files.walk(root / FOLDER, root):
        path = Path(file)
        is_hidden = "/." in f"/{name}"
        if is_hidden or path.suffix not in yaml_file.SUFFIXES:
            continue
        paths = by_folder.setdefault(name.rpartition("/")[0], {})
        if path.stem in paths:
            problems += yaml_file.both_suffixes(path).problems
        else:
            paths[path.stem] = path
    return by_folder


def _shared(settings: Settings, paths: Paths, problems: list[Problem]) -> JobLayers | None:
    """Read the global.yml files, or return None if one cannot be read. `paths` are the files directly in jobs/."""
    for stem, path in paths.items():
        if stem != "global":
            problems.append(Problem("only global.yml belongs here", Where(path), "A job is a folder with a job.yml."))
    with collect(problems):
        return JobLayers.read(settings.root, settings.env, settings.unmerged.get("global", ()))
    return None


def _broken_job(name: str, layers: list[Paths], problems: list[Problem]) -> Folder:
    """Stand in for a job that could not be read, so that what depends on its tasks is no second error."""
    dag = task_files.stand_in(name, f"{FOLDER}/{name}", Where(layers[0]["job"]))
    folder = Folder(dag.path, dag, is_broken=True)
    for stem, path in _task_paths(layers).items():
        task_files.add(folder, stem, path, None, problems)
    return folder


def _task_paths(layers: list[Paths]) -> Paths:
    paths: Paths = {}
    for layer in layers:
        paths |= layer
    paths.pop("job", None)
    return paths


def _load_task(stem: str, layers: list[Paths]) -> Map:
    """Where the sandbox has a file of the same name as the job's, it is laid over that."""
    loaded = [yaml_file.load(layer[stem]) for layer in layers if stem in layer]
    if len(loaded) == 1:
        return loaded[0]
    return TaskFile.overlay(loaded[0], loaded[1])


def _job(
    settings: Settings,
    name: str,
    shared: JobLayers,
    layers: list[Paths],
    committed: datetime,
    problems: list[Problem],
) -> Folder:
    job = shared.of(name, layers[0]["job"], layers[1].get("job"))
    if not job.is_sandboxed:
        layers = layers[:1]
    tree, values = job.file, job.values
    # An error in job.yml is held back, so that one run also shows those in the job's settings.
    problems_before = len(problems)
    with collect(problems):
        file = JobFile.read(tree)
    config = JobConfig.read(values)
    BadInput.raise_all(problems[problems_before:])
    wrong_id = "a job's id is its folder's name, of letters, digits, _ and -"
    if ids.legal(name) != name:
        raise BadInput(wrong_id, tree.where)
    if config.job and config.job.id not in (None, name):
        raise BadInput(wrong_id, locate(values, ["job", "id"]))

    defaults = merge(Map(tree.where), values.get("task") or Map(tree.where)).without(*SLACK_KEYS)
    dag = _dag(
        settings, config, name=name, where=tree.where, defaults=defaults, committed=committed, is_active=file.status
    )
    names = task_files.shared_names(settings) | {"job": {**(values.get("job") or {}), "id": name}}
    if config.client_cloud:
        names["client_cloud"] = {"db_location": "EU", "timezone": "UTC", **values["client_cloud"]}
    as_operator = partial(sql_tasks.as_operator, config.client_cloud, settings.root)
    folder = Folder(dag.path, dag, names=names, sql_as_operator=as_operator, defaults=defaults)
    _add_tasks(folder, file, tree, layers, problems)
    for node in folder.nodes:
        problems += sql_tasks.outside_environment(node.data, branch(job.from_environment, "client_cloud"))
    return folder


def _dag(
    settings: Settings,
    config: JobConfig,
    *,
    name: str,
    where: Where,
    defaults: Map,
    committed: datetime,
    is_active: bool,
) -> Dag:
    job = config.job or JobDagSettings()
    zone = config.client_cloud.timezone if config.client_cloud else "UTC"
    start = job.start_date
    if not start and job.backfill and job.schedule:
        start = relative_dates.parse("today")
    arguments: dict[str, Any] = {}
    relative_texts = {}
    for key, date in (("start", start), ("end", job.end_date)):
        if isinstance(date, Relative):
            arguments[f"{key}_date"] = date.at(committed.astimezone(ZoneInfo(zone)))
            relative_texts[key] = date.text
        else:
            arguments[f"{key}_date"] = date
    arguments |= {
        "schedule": job.schedule,
        "timezone": zone,
        "catchup": job.backfill,
        "max_active_runs": job.max_active_runs,
        "max_active_tasks": job.concurrency,
        "description": job.description,
        "tags": [job.client] if job.client else None,
    }
    if not is_active:
        # With no run allowed to be active, starting it by hand does nothing either.
        arguments |= {"schedule": None, "is_paused_upon_creation": True, "max_active_runs": 0}
    arguments = {key: value for key, value in arguments.items() if value is not None}
    default_args = {key: getattr(job, key) for key in _TASK_DEFAULTS if getattr(job, key) is not None}
    default_args |= task_files.default_arguments(defaults, zone)
    schedule = schedules.take(arguments, default_args, where)
    return Dag(
        id=name,
        where=where,
        schedule=schedule,
        arguments=arguments,
        default_args=default_args,
        failure_handlers=_failure_handlers(settings, config.task or JobTasks()),
        path=f"{FOLDER}/{name}",
        sensors=config.sensors.given() if config.sensors else {},
        relative_dates=relative_texts,
    )


def _failure_handlers(settings: Settings, task: JobTasks) -> tuple[dict[str, Any], ...]:
    """A job has the project's handlers, and one more if it asks for Slack."""
    handlers = engine_dag.handlers(settings.airflow.failure_handlers)
    if not task.slack_on_failure:
        return handlers
    (slack,) = engine_dag.handlers([FailureHandler(type="slack", connection_id=task.slack_conn_id)])
    if task.slack_channel:
        slack["channel"] = task.slack_channel
    return (*handlers, slack)


def _add_tasks(folder: Folder, file: JobFile, tree: Map, layers: list[Paths], problems: list[Problem]) -> None:
    """Where job.yml has no list of tasks, every file is one."""
    paths = _task_paths(layers)
    listed = sorted(paths) if file.tasks is None else file.tasks
    nodes: dict[str, Draft] = {}
    for index, name in enumerate(listed):
        if name in nodes:
            problems.append(Problem(f'"{name}" is listed twice', locate(tree, ["tasks", index])))
        elif name not in paths:
            where = locate(tree, ["tasks", index])
            problems.append(Problem(f"there is no {name}.yml in this job", where, nearest(name, paths)))
        else:
            data = None
            with collect(problems):
                data = _load_task(name, layers)
            nodes[name] = task_files.add(folder, name, paths[name], data, problems)
    for name in sorted(paths.keys() - nodes.keys()):
        log.warn("this task never runs: job.yml does not list it", Where(paths[name], 0))
    _add_relationships(nodes, file, tree, problems)


def _add_relationships(nodes: dict[str, Draft], file: JobFile, tree: Map, problems: list[Problem]) -> None:
    for index, pairs in enumerate(file.relationships):
        for before, afters in pairs.items():
            unknown = [name for name in (before, *afters) if name not in nodes]
            for name in unknown:
                # A task that is listed but has no file is reported already.
                if name not in (file.tasks or ()):
                    where = locate(tree, ["relationships", index, before])
                    problems.append(Problem(f'"{name}" is not among this job\'s tasks', where, nearest(name, nodes)))
            if not unknown:
                for after in afters:
                    nodes[after].needs.append(nodes[before])
