import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.benchmarks import measure, projects
from tests.rig import tools

COSMOS = """
from airflow import DAG
from cosmos import DbtDag, ExecutionConfig, ProjectConfig, RenderConfig
from cosmos.constants import ExecutionMode, LoadMode, TestBehavior

dag = DbtDag(
    dag_id="shop",
    project_config=ProjectConfig(manifest_path=PATH, project_name="shop"),
    render_config=RenderConfig(load_method=LoadMode.DBT_MANIFEST, test_behavior=TestBehavior.BUILD),
    execution_config=ExecutionConfig(execution_mode=ExecutionMode.KUBERNETES, dbt_project_path="/dbt"),
    operator_args={"image": "registry.example/shop", "namespace": "default"},
)
"""


def dp():
    return tools.environment("dp", "data-pipelines-cli==0.32.*", "gitpython", "requests")


@pytest.mark.parametrize("models", [100, 1000, 3000])
def bench_scheduler_cost(project, folder, dbt, tmp_path, models):
    python = (
        tools.environment(
            "cosmos", "apache-airflow==3.3.1", "apache-airflow-providers-cncf-kubernetes", "astronomer-cosmos==1.15.*"
        )
        / "python"
    )
    project.write(projects.layered_dbt(models)).run("dags", "--env", "dev")
    manifest = project / "build/dev/engine/manifest.json"
    peer = folder("cosmos").write({"shop.py": COSMOS.replace("PATH", repr(str(manifest)))})
    found = measure.interleaved(
        5,
        dagship=lambda: measure.airflow_load(python, project / "build/dev/dags", tmp_path),
        cosmos=lambda: measure.airflow_load(python, peer.root, tmp_path),
    )
    assert found["dagship"]["tasks"] == found["cosmos"]["tasks"] == models
    for key, unit in (("load", "s"), ("memory", "MB"), ("serialize", "s")):
        measure.show(f"{key}, {models} models", {name: figures[key] for name, figures in found.items()}, unit)
    found = measure.interleaved(
        7,
        dagship=lambda: measure.seconds("dagship", "dags", "--env", "dev", "--manifest", manifest, cwd=project.root),
        json_load=lambda: measure.seconds(
            sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", manifest
        ),
    )
    measure.show(f"dags --manifest, {models} models", found)


@pytest.mark.parametrize("models", [1000, 3000])
def bench_cold_checkout_to_dags(project, dbt, models):
    project.write(
        projects.layered_dbt(models)
        | {"dag/dag.py": "", "profiles.yml": "duckdb: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}"}
    ).commit()
    (Path.home() / ".dp.yml").write_text("templates: {}\nvars: {}")
    tools.run("dbt", "parse", "--help")

    def cold(*argv):
        project.git("clean", "-fdxq")
        shutil.rmtree(Path(os.environ["DAGSHIP_CACHE_DIR"]) / "projects", ignore_errors=True)
        return measure.seconds(*argv, cwd=project.root)

    found = measure.interleaved(
        3, dbt_parse=lambda: cold("dbt", "parse"), dagship=lambda: cold("dagship", "dags", "--env", "dev")
    )
    assert len(project.tasks("dev")) == models
    measure.show(
        f"cold checkout to DAG files, {models} models", found | {"dp": cold(dp() / "dp", "compile", "--env", "dev")}
    )


def bench_start_of_a_task_in_the_image(project, dbt, registry, buildah):
    buildah.provide_base("python:3.11-slim-bookworm", "python3", "python3-venv")
    project.write(
        projects.layered_dbt(1000) | {"config/dev/execution_env.yml": f"image: {{repository: {registry.host}/shop}}"}
    )
    project.run("image", "--env", "dev", "--builder", "buildah"), project.run("dags", "--env", "dev")
    container = buildah("from", "--quiet", f"{registry.host}/shop:{next(iter(registry.tags('shop')))}")
    task = (buildah.program, "run", container, "--", *project.tasks("dev")["model_0"]["command"])
    buildah("run", container, "cp", "target/partial_parse.msgpack", "/tmp/shipped")

    def start(*prepare):
        buildah("run", container, "--", *prepare)
        return measure.seconds(*task)

    found = measure.interleaved(
        3,
        no_cache=lambda: start("rm", "target/partial_parse.msgpack"),
        dagship=lambda: start("cp", "/tmp/shipped", "target/partial_parse.msgpack"),
    )
    assert "partial pars" not in tools.run(*task).stdout
    measure.show("one task in the image, 1000 models", found)


def bench_help():
    found = measure.interleaved(
        9, dagship=lambda: measure.seconds("dagship", "--help"), dp=lambda: measure.seconds(dp() / "dp", "--help")
    )
    assert "deploy" in tools.run("dagship", "--help").stdout
    measure.show("--help", found)
