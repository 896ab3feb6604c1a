"""LookML views and explores from dbt's models and catalog. `meta` follows dbt2looker's convention."""

from collections.abc import Mapping
from typing import Any

from dagship.engines.dbt.manifest import Manifest
from dagship.writers.lookml import columns, explore, names, syntax
from dagship.writers.lookml.names import Claim
from dagship.writers.lookml.view import View


def header(project: str) -> bytes:
    return f"# Written by dagship from the dbt project {project}. The next publish replaces this file.\n".encode()


def render(manifest: Manifest, catalog: Mapping[str, Any], connection: str) -> dict[str, bytes]:
    """A view file for each model, and one model file that holds all the explores."""
    models = {}
    for node in manifest.own_models():
        models[Claim(f"the model {node.unique_id}", node.table_name, is_derived=node.version is not None)] = node
    view_names = names.assign(list(models), None)
    # A model that is really called orders_v2 comes last, and so wins over version 2 of orders.
    derived_first = sorted(models, key=lambda claim: not claim.is_derived)
    views_by_model = {claim.text: view_names[claim] for claim in derived_first}

    project = manifest.project
    if not project.isascii():
        project = names.hashed(project, project, ())
    quote = "`" if manifest.metadata.adapter_type in ("bigquery", "databricks") else '"'
    tests = columns.tests_by_column(manifest)
    texts, explores = {}, []
    for claim, node in models.items():
        name, where = view_names[claim], manifest.where(node)
        label = names.label(claim, name)
        table = columns.read(node, where, catalog.get(node.unique_id), quote=quote, tests=tests)
        texts[f"views/{project}/{name}.view.lkml"] = View(node, where, table).text(name, label)
        explores.append(explore.text(node, where, name=name, label=label, views_by_model=views_by_model))
    texts[f"{project}.model.lkml"] = syntax.model(connection, f"/views/{project}/*.view.lkml", explores)
    return {path: header(manifest.project) + text.encode() for path, text in texts.items()}
