"""A project's models as the sources of a dbt package."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import yaml

from dagship import files
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.graph import waits
from dagship.graph.model import Dag
from dagship.graph.templating import literal

_HEADER = "# Written by `dagship publish package`. The next run replaces this folder.\n"


def render(manifest: Manifest, version: str, dags: Sequence[Dag]) -> dict[str, bytes]:
    """The package's files, by their paths in the registry repository."""
    project = {"name": f"{manifest.project}_sources", "version": version, "config-version": 2}
    sources = {"version": 2, "sources": _sources(manifest, _last_tasks(dags))}
    return {
        f"{manifest.project}/dbt_project.yml": _as_yaml(project),
        f"{manifest.project}/models/sources.yml": _as_yaml(sources),
    }


def _as_yaml(values: Mapping[str, Any]) -> bytes:
    text = yaml.dump(values, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=120)
    return (_HEADER + text).encode()


def _last_tasks(dags: Sequence[Dag]) -> dict[str, tuple[Dag, str]]:
    """By node, the first DAG that builds it and the task after which it is ready, which is its tests' if it has any."""
    last_tasks: dict[str, tuple[Dag, str]] = {}
    for dag in dags:
        task_ids = {task.id for task in dag.tasks}
        for task in dag.tasks:
            last = task.tests_id if task.tests_id in task_ids else task.id
            for key in task.nodes:
                last_tasks.setdefault(key, (dag, last))
    return last_tasks


def _sources(manifest: Manifest, last_tasks: Mapping[str, tuple[Dag, str]]) -> list[dict[str, Any]]:
    """A source for each schema that holds models which are not private."""
    models_by_schema: dict[tuple[str | None, str | None], list[Node]] = {}
    for node in manifest.own_models():
        if node.access != "private":
            models_by_schema.setdefault((node.database, node.schema), []).append(node)

    def needs_respelling(models: Sequence[Node]) -> bool:
        return bool(re.search(r"\W", _source_name(manifest, models[0])))

    sources: dict[str, dict[str, Any]] = {}
    # A schema that is really called a_b gets that name before the one called a-b.
    for models in sorted(models_by_schema.values(), key=needs_respelling):
        database, schema = models[0].database, models[0].schema
        name = re.sub(r"\W", "_", _source_name(manifest, models[0]))
        if name in sources:
            name = _unused(re.sub(r"\W", "_", f"{name}_{database}_{schema}"), f"{database}.{schema}", sources)
        source: dict[str, Any] = {"name": name}
        if database:
            source["database"] = database
        sources[name] = source | {"schema": schema, "tables": _tables(models, last_tasks, manifest.dbt_version)}
    return [sources[name] for name in sorted(sources)]


def _source_name(manifest: Manifest, node: Node) -> str:
    """A source has one schema, so each custom schema gets its own, named the same in every environment."""
    return "_".join(part for part in (manifest.project, node.config.database, node.config.schema) if part)


def _tables(
    models: Sequence[Node], last_tasks: Mapping[str, tuple[Dag, str]], dbt_version: tuple[int, ...]
) -> list[dict[str, Any]]:
    unversioned_names = {node.name for node in models if node.version is None}
    tables = []
    for node in models:
        # Version 2 of orders gives way to a model that is really called orders_v2.
        name = node.name if node.version is None else _unused(node.table_name, node.unique_id, unversioned_names)
        tables.append(_table(name, node, last_tasks.get(node.unique_id), dbt_version))
    return tables


def _unused(name: str, owner: str, taken: Collection[str]) -> str:
    return f"{name}_{files.sha256(owner.encode())[:6]}" if name in taken else name


def _table(name: str, node: Node, built_by: tuple[Dag, str] | None, dbt_version: tuple[int, ...]) -> dict[str, Any]:
    table: dict[str, Any] = {"name": name, "identifier": node.alias or node.name, **_description(node.description)}
    if built_by:
        dag, task_id = built_by
        meta = {"dag": dag.id, waits.UPSTREAM_KEY: waits.describe(dag, task_id)}
        if dbt_version >= (1, 10):
            table["config"] = {"meta": meta}
        else:
            table["meta"] = meta
    columns = [_column(column) for column in node.described_columns().values()]
    if columns:
        table["columns"] = columns
    return table


def _column(described: Mapping[str, Any]) -> dict[str, Any]:
    column = {"name": described["name"], **_description(described.get("description"))}
    if described.get("data_type"):
        column["data_type"] = described["data_type"]
    return column


def _description(text: str | None) -> dict[str, str]:
    """dbt renders a description again in the project that installs the package."""
    return {"description": literal(text)} if text else {}
