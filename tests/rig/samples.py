"""Small projects that many tests start from."""

import json

from tests.rig.airbyte import DESTINATION, SOURCE

DIGEST = "sha256:" + "ab" * 32
PLAIN_DBT = {
    "dbt_project.yml": "name: shop\nprofile: shop",
    "profiles.yml": "shop:\n  target: dev\n  outputs:\n    dev: {type: duckdb, path: shop.duckdb, threads: 2}",
    "models/a.sql": "select 1 as id",
    "models/b.sql": "select id from {{ ref('a') }}",
    "models/schema.yml": "models:\n  - name: a\n    columns:\n      - name: id\n        data_tests: [not_null]",
}
IN_PODS = {
    "config/base/execution_env.yml": "type: k8s\nimage:\n  repository: registry.example/shop\n  tag: <IMAGE_TAG>"
}


def dag_file(name, note=""):
    return f"from airflow import DAG\n\ndag = DAG({name!r}, schedule=None)  # {note}\n"


def airbyte_files(url, layer="base"):
    """The shape that dp documents, its misspelt key included."""
    return {
        f"config/{layer}/ingestion.yml": "enable: true\nengine: airbyte",
        f"config/{layer}/airbyte.yml": f"""
            airbyte_connection_id: airbyte_connection_id
            tasks:
              - api_version: v1
                asyncronous: false
                connection_id: ${{POSTGRES_BQ_CONNECTION}}
                task_id: sync
                timeout: 600
                wait_seconds: 3
            airbyte_url: {url}
            connections:
              POSTGRES_BQ_CONNECTION:
                name: orders
                sourceId: {SOURCE}
                destinationId: {DESTINATION}
                namespaceDefinition: customformat
                namespaceFormat: ingestion_pg
                status: active
                syncCatalog:
                  streams:
                    - stream:
                        name: raw_orders
                        jsonSchema:
                          type: object
                          properties:
                            id: {{airbyte_type: integer, type: number}}
                      config:
                        syncMode: full_refresh
                        destinationSyncMode: append
                        aliasName: raw_orders
            """,
    }


def node(name, *parents, kind="model", folder="", package="shop", **fields):
    """A manifest's entry. Parents are unique ids, or names of the project's models."""
    path = f"{kind}s/{folder}/{name}.sql".replace("//", "/")
    return {
        "unique_id": f"{kind}.{package}.{name}",
        "resource_type": kind,
        "name": name,
        "package_name": package,
        "fqn": [package, *filter(None, folder.split("/")), name],
        "original_file_path": path,
        "schema": "main",
        "raw_code": "select 1",
        "depends_on": {"nodes": [parent if "." in parent else f"model.shop.{parent}" for parent in parents]},
    } | fields


def source(name, **fields):
    return node(
        name, kind="source", unique_id=f"source.shop.raw.{name}", source_name="raw", fqn=["shop", "raw", name], **fields
    )


def manifest(*nodes, version=12, dbt="1.11.0"):
    metadata = {"dbt_schema_version": f"https://schemas.getdbt.com/dbt/manifest/v{version}.json", "dbt_version": dbt}
    content = {"metadata": metadata | ({"project_name": "shop"} if version >= 10 else {}), "nodes": {}}
    for item in nodes:
        key = {"source": "sources", "unit_test": "unit_tests"}.get(item["resource_type"], "nodes")
        content.setdefault(key, {})[item["unique_id"]] = item
    return {"manifest.json": json.dumps(content)}


def from_manifest(project, *nodes, arguments=(), code=0, **options):
    project.write(manifest(*nodes, **options))
    ran = project.run("dags", "--manifest", project / "manifest.json", *arguments, code=code)
    return ran if code else project.tasks()


def edges(tasks):
    return {name: set(task["upstream"]) for name, task in tasks.items()}
