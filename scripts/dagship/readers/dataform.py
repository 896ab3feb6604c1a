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

# One id for all tasks of a run and all their retries. A run started by hand on Airflow 3 can lack an interval.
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
    tasks = [
        Task(
            task_id,
            ENGINE,
            tuple(sorted(upstream[task_id])),
            where=graph.where(graph.actions[keys[0]]),
            program=program,
            selection=("--actions", *keys),
            nodes=tuple(keys),
        )
        for task_id, keys in sorted(members.items())
    ]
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
    database, dataset = project.setting("project"), project.setting("dataset")
    owner: dict[str, str] = {}
    taken: dict[str, str] = {}
    for key, action in graph.actions.items():
        if action.runs:
            table = action.canonical_target if action.canonical_target.name else action.target
            is_default = table.schema in (dataset, project.setting("assertion_dataset"))
            name = (
                table.name.removeprefix(f"{dataset}_")
                if action.type == "assertion" and "_assertions_" in table.name
                else table.name
            )
            parts = (
                table.database if table.database not in (database, "") else "",
                "" if is_default else table.schema,
                name,
            )
            owner[key] = ids.legal(".".join(filter(None, parts)))
            if (other := taken.setdefault(owner[key], key)) != key:
                raise BadInput(f"{key} and {other} would share one task id", graph.where(action), "Rename one of them.")
    return owner


def _by_tag(settings: Settings, graph: Compiled, ordered: list[str]) -> dict[str, str]:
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
        if own := [tag for tag in tags if tag in action.tags]:
            owner[key] = ids.legal(own[0])
            if len(own) > 1:
                log.warn(
                    f"{action.target.name} has the tags {some(own)}; it runs once, with {own[0]}", graph.where(action)
                )
        elif action.type == "assertion":
            # A run by tag would skip it, so it goes with the last table that it reads.
            covered = [parent for parent in graph.parents[key] if parent in owner]
            owner[key] = owner[max(covered, key=rank.__getitem__)] if covered else _ASSERTIONS
    if left := [action.target.name for key, action in actions.items() if key not in owner]:
        log.warn(
            f"no task runs {count(len(left), 'action')}: {some(left)}",
            settings.where("dataform", "tags"),
            "Give each one of the tags.",
        )
    return owner


def _items(graph: Compiled) -> list[Item]:
    return [
        Item(
            key,
            action.target.name,
            action.type,
            ("dataform", *PurePosixPath(action.file_name).parent.parts),
            tuple(graph.parents[key]),
            graph.where(action),
            {"relation": f"`{key}`", "database": action.target.database, "schema": action.target.schema}
            | ({"tags": action.tags} if action.tags else {}),
            (action.query or ";\n".join(action.queries)).strip(),
        )
        for key, action in graph.actions.items()
    ]
