"""Generated projects."""

import json
import random


def layered_dbt(models):
    """Ten layers; about two parents and two tests a model. Both dagship and dp read its config."""
    chance, width = random.Random(models), max(models // 10, 1)
    files = {
        "dbt_project.yml": "name: shop\nversion: '1.0'\nprofile: duckdb",
        "config/base/dbt.yml": "target: env_execution\ntarget_type: duckdb",
        "config/base/duckdb.yml": "path: shop.duckdb\nthreads: 2",
        "config/base/airflow.yml": "dag: {dag_id: shop}",
        "config/base/execution_env.yml": "type: k8s\nimage: {repository: registry.example/shop, tag: <IMAGE_TAG>}",
        "config/base/bi.yml": "is_bi_enabled: false",
        "config/dev/k8s.yml": "namespace: default",
        ".gitignore": "build\ntarget\nlogs\n*.duckdb",
    }
    for number in range(models):
        layer = number // width
        parents = chance.sample(range((layer - 1) * width, layer * width), min(2, width)) if layer else []
        selects = [f"select id from {{{{ ref('model_{parent}') }}}}" for parent in parents] or ["select 1 as id"]
        described = {
            "name": f"model_{number}",
            "description": "A model.",
            "columns": [{"name": "id", "data_tests": ["unique", "not_null"]}],
        }
        files[f"models/layer_{layer}/model_{number}.sql"] = "{{ config(materialized='table') }}\n" + "\nunion\n".join(
            selects
        )
        files[f"models/layer_{layer}/model_{number}.yml"] = json.dumps({"models": [described]})
    return files
