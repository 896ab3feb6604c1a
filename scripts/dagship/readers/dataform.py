"""A Dataform graph as tasks: one an action, or one a tag."""

from functools import partial
from pathlib import PurePosixPath

from dagship import log, order, runners
from dagship.config.settings import Settings
from dagship.engines.dataform.graph import Compiled
from dagship.engines.dataform.project import DataformProject
from dagship.errors import BadInput, Where, count, nearest, some
from dagship.graph import ids, templating
from dagship.graph.lineage import Item
from dagship.graph.model import ENGINE, Task
from dagship.readers import engine_dag, ingestion
from dagship.readers.piece import Piece

# All tasks of a run and all their retries share one jobId. A run started by hand on Airflow 3 can lack an interval.
_RUN_VARS = {
    "jobId": "{{ macros.uuid.uuid5(macros.uuid.NAMESPACE_URL, dag.dag_id ~ '/' ~ run_id).hex }}",
    "dataIntervalStart": "{{ (dag_run.data_interval_start or dag_run.run_after).isoformat() }}",
    "dataIntervalEnd": "{{ (dag_run.data_interval_end or dag_run.run_after).isoformat() }}",
}
_ASSERTIONS = "assertions"


def read(
    settings: Settings,
    project: DataformProject,
    graph: Compiled,
    *,
    program: tuple[str, ...],
    name: str,
    image: str | None,
) -> Piece:
    """`program` is the command that starts `dataform run` where the tasks run."""
    config = settings.dataform
    program += ("--vars", templating.as_json(_RUN_VARS | config.vars))
    ordered = order.parents_first(graph.parents)
    # `owner` gives the id of the task that runs each action.
    owner = _by_tag(settings, graph, ordered) if config.is_task_per_tag else _by_action(project, graph)
    for action in graph.actions.values():
        if action.type in ("notebook", "preparation") and not action.disabled:
            log.warn(
                f"no task runs {action.target.name}: Dataform's CLI cannot run a {action.type}", graph.where(action)
            )

    members: dict[str, list[str]] = {}
    for key in sorted(owner):
        members.setdefault(owner[key], []).append(key)
    upstream = order.between_owners(graph.parents, ordered, owner)
    tasks = []
    for task_id, keys in sorted(members.items()):
        task = Task(
            id=task_id,
            operator=ENGINE,
            upstream=tuple(sorted(upstream[task_id])),
            where=graph.where(graph.actions[keys[0]]),
            program=program,
            selection=("--actions", *keys),
            nodes=tuple(keys),
        )
        tasks.append(task)
    dag = engine_dag.assemble(
        settings,
        None,
        name=name,
        where=Where(project.file),
        tasks=ingestion.read(settings).before(tasks),
        runner=runners.choose(settings, image, str(settings.root)),
        engine="dataform",
    )
    return Piece([dag], partial(_items, graph))


def _by_action(project: DataformProject, graph: Compiled) -> dict[str, str]:
    """An action in the default dataset goes by its name, so that ids are the same in every environment."""
    database = project.setting("project")
    dataset = project.setting("dataset")
    owner: dict[str, str] = {}
    action_of_task: dict[str, str] = {}
    for key, action in graph.actions.items():
        if not action.runs:
            continue
        table = action.canonical_target if action.canonical_target.name else action.target
        parts = []
        if table.database != database:
            parts.append(table.database)
        if table.schema not in (dataset, project.setting("assertion_dataset")):
            parts.append(table.schema)
        if action.type == "assertion" and "_assertions_" in table.name:
            # Dataform starts the name of an assertion that it generates with the dataset of its table.
            parts.append(table.name.removeprefix(f"{dataset}_"))
        else:
            parts.append(table.name)
        task_id = ids.legal(".".join(part for part in parts if part))
        if task_id in action_of_task:
            other = action_of_task[task_id]
            raise BadInput(f"{key} and {other} would share one task id", graph.where(action), "Rename one of them.")
        action_of_task[task_id] = key
        owner[key] = task_id
    return owner


def _by_tag(settings: Settings, graph: Compiled, ordered: list[str]) -> dict[str, str]:
    """An action runs in the task of its first tag, in the order of the configured tags."""
    actions = {key: graph.actions[key] for key in ordered if graph.actions[key].runs}
    known = sorted({tag for action in actions.values() for tag in action.tags})
    tags = settings.dataform.tags or known
    for index, tag in enumerate(tags):
        if tag not in known:
            raise BadInput(
                f'no action has the tag "{tag}"', settings.where("dataform", "tags", index), nearest(tag, known)
            )
    owner: dict[str, str] = {}
    rank = {key: index for index, key in enumerate(ordered)}
    for key, action in actions.items():
        own = [tag for tag in tags if tag in action.tags]
        if own:
            owner[key] = ids.legal(own[0])
            if len(own) > 1:
                log.warn(
                    f"{action.target.name} has the tags {some(own)}; it runs once, with {own[0]}", graph.where(action)
                )
        elif action.type == "assertion":
            # A run by tag would skip it, so it goes with the last table that it reads.
            covered = [parent for parent in graph.parents[key] if parent in owner]
            if covered:
                last_table = max(covered, key=rank.__getitem__)
                owner[key] = owner[last_table]
            else:
                owner[key] = _ASSERTIONS
    left_out = [action.target.name for key, action in actions.items() if key not in owner]
    if left_out:
        log.warn(
            f"no task runs {count(len(left_out), 'action')}: {some(left_out)}",
            settings.where("dataform", "tags"),
            "Give each one of the tags.",
        )
    return owner


def _items(graph: Compiled) -> list[Item]:
    items = []
    for key, action in graph.actions.items():
        config: dict[str, object] = {
            "relation": f"`{key}`",
            "database": action.target.database,
            "schema": action.target.schema,
        }
        if action.tags:
            config["tags"] = action.tags
        item = Item(
            id=key,
            name=action.target.name,
            kind=action.type,
            folder=("dataform", *PurePosixPath(action.file_name).parent.parts),
            parents=tuple(graph.parents[key]),
            where=graph.where(action),
            config=config,
            sql=(action.query or ";\n".join(action.queries)).strip(),
        )
        items.append(item)
    return items
