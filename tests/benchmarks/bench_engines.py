import json
import shutil
import time

from dagship.project import Project
from dagship.project import graph as graphs
from dagship.writers import dbt_package, lookml
from tests.benchmarks import measure, projects
from tests.rig import tools


def bench_dataform_checkout_to_dags(project):
    files = {
        "config/base/execution_env.yml": "image: {repository: registry.example/shop}",
        "workflow_settings.yaml": "dataformCoreVersion: 3.0.62\ndefaultProject: p\ndefaultLocation: EU\ndefaultDataset: d",
    }
    for number in range(500):
        query = f'select id from ${{ref("t{number // 2}")}}' if number else "select 1 as id"
        files[f"definitions/t{number}.sqlx"] = f'config {{ type: "table" }}\n{query}'
    project.write(files).run("dags")
    engine = Project.open(project.root, "local").engine
    cli, installed = engine.parser.command("run")[4], project.root.with_name("installed")
    engine.parser.prepare()
    shutil.copytree(engine.parser.folder / "project", installed)

    def cold():
        shutil.rmtree(project / "build")
        return measure.seconds("dagship", "dags", cwd=project.root)

    found = measure.interleaved(
        5,
        dagship=cold,
        same_checkout=lambda: measure.seconds("node", cli, "compile", "--json", project.root),
        packages_installed=lambda: measure.seconds("node", cli, "compile", "--json", installed),
    )
    assert len(project.tasks()) == 500
    measure.show("Dataform, 500 actions, against `dataform compile`", found)


def bench_review_of_one_leaf(project, dbt, tmp_path):
    files = projects.layered_dbt(1000) | {
        "config/base/execution_env.yml": "type: bash",
        "config/dev/airflow.yml": f"dags_path: {tmp_path}/bucket/dags",
    }
    project.write(files).run("deploy", "--env", "dev")
    full = measure.seconds(dbt, "build", "--profiles-dir", "build/dev/profiles", cwd=project.root)
    shutil.rmtree(project / "build"), shutil.rmtree(Project.open(project.root, "dev").engine.compiler.parser.folder)
    project.write({"models/layer_9/model_999.sql": "select 5 as id"})
    taken = measure.seconds("dagship", "test", "--review", "1", "--env", "dev", cwd=project.root)
    assert len(tools.read_json(project / "build/dev/reports/test.json")["findings"]) == 3
    measure.show("review of one leaf among 1000 models, cold", {"dagship": taken, "dbt build": full})


def bench_publications(project, dbt):
    project.write(projects.layered_dbt(1000))
    opened = Project.open(project.root, "dev")
    graph, path = graphs.current(opened), opened.engine.compiler.compiled.path
    catalog = json.dumps(
        {
            key: {"columns": {f"c{number}": {"type": "INTEGER"} for number in range(10)}}
            for key in opened.engine.locations()
        }
    )

    def timed(work):
        started = time.process_time()
        assert work()
        return time.process_time() - started

    found = measure.interleaved(
        5,
        package=lambda: timed(lambda: dbt_package.render(opened.engine.compiler.load(path), "1.0.0", graph.dags)),
        lookml=lambda: timed(lambda: lookml.render(opened.engine.compiler.load(path), json.loads(catalog), "c")),
        manifest=lambda: timed(lambda: json.loads(path.read_bytes())),
        both=lambda: timed(lambda: json.loads(path.read_bytes()) and json.loads(catalog)),
    )
    measure.show("package, 1000 models", {"dagship": found["package"], "json.load": found["manifest"]})
    measure.show("LookML, 1000 models", {"dagship": found["lookml"], "json.load": found["both"]})
