import sys

import pytest
import yaml

from tests.benchmarks import measure
from tests.rig import tools

OPERATOR = "airflow.providers.standard.operators.bash.BashOperator"
READ = "import pathlib, yaml; [yaml.load(path.read_bytes(), yaml.CSafeLoader) for path in pathlib.Path('dags').rglob('*.yml')]"


def task(number):
    return {"operator": OPERATOR, "bash_command": f"echo {number}"} | (
        {"dependencies": [f"t{number // 2}"]} if number else {}
    )


def tree(dags, tasks, prefix="dags/"):
    files = {
        f"{prefix}d{dag}/t{number}.yml": yaml.safe_dump(task(number)) for dag in range(dags) for number in range(tasks)
    }
    return files | {f"{prefix}d{dag}/METADATA.yml": "schedule: '@daily'" for dag in range(dags)}


@pytest.mark.parametrize(("dags", "tasks"), [(200, 10), (1, 1000)])
def bench_load(project, folder, tmp_path, dags, tasks):
    project.write(tree(dags, tasks)).run("dags")
    definition = {
        "schedule": "@daily",
        "start_date": "2020-01-01",
        "tasks": {f"t{number}": task(number) for number in range(tasks)},
    }
    factory = folder("factory").write({f"d{dag}.yml": yaml.safe_dump({f"d{dag}": definition}) for dag in range(dags)})
    factory.write({"load.py": "# airflow dag\nfrom dagfactory import load_yaml_dags\nload_yaml_dags(globals())"})
    gusty = folder("gusty").write(tree(dags, tasks, "tree/"))
    gusty.write(
        {
            "load.py": f"# airflow dag\nfrom gusty import create_dags\ncreate_dags({str(gusty / 'tree')!r}, globals(), latest_only=False, parallel=False)"
        }
    )
    folders = {"dagship": project / "build/local/dags", "dag-factory": factory.root, "gusty": gusty.root}
    found = measure.interleaved(
        5,
        **{
            name: lambda path=path: measure.airflow_load(tools.yaml_peers(), path, tmp_path)
            for name, path in folders.items()
        },
    )
    assert {figures["tasks"] for figures in found.values()} == {dags * tasks}
    measure.show(f"load {dags} DAGs of {tasks} tasks", {name: figures["load"] for name, figures in found.items()})


@pytest.mark.parametrize("files", [10_000, 20_000])
def bench_compile(project, files):
    project.write(tree(files // 100, 100))
    found = measure.interleaved(
        3,
        dagship=lambda: measure.seconds("dagship", "dags", cwd=project.root),
        pyyaml=lambda: measure.seconds(sys.executable, "-c", READ, cwd=project.root),
    )
    assert len(project.json("graph.json")["dags"]) == files // 100
    measure.show(f"compile {files} task files", found)
