"""Real dbt judges every task's selector, on projects made to confuse it."""

import json
import random

import pytest
import yaml

from tests.rig import tools
from tests.rig.samples import PLAIN_DBT

NAMES = [
    "foo",
    "a",
    "shop",
    "lib",
    "v1",
    "orders",
    "orders_v1",
    "foo.a",
    "my model",
    "my_model",
    "a+",
    "x[1]",
    "x1",
    "größe",
    "a,b",
    "staging",
    "@at",
    "1+a",
]
FOLDERS = ["", "foo", "foo/a", "shop", "lib", "shop/foo", "staging", "orders", "my folder!", "a.b", "s*"]
FLAGS = "{require_resource_names_without_spaces: false, require_ref_searches_node_package_before_root: true}"
# One process answers for all tasks, with dbt's own parsing of each command line.
JUDGE = """
import json, sys
from dbt.cli.main import dbtRunner
runner = dbtRunner(dbtRunner().invoke(["parse", "--quiet"]).result)
def ls(*arguments):
    done = runner.invoke(["ls", "--log-level", "none", "--no-write-json", "--output", "json", "--output-keys", "unique_id", *arguments])
    assert done.success, done.exception
    return sorted(json.loads(line)["unique_id"] for line in done.result)
json.dump([ls(*arguments) for arguments in json.load(sys.stdin)], open(sys.argv[1], "w"))
"""


def awkward_project(chance):
    files = {
        "dbt_project.yml": PLAIN_DBT["dbt_project.yml"] + f"\nflags: {FLAGS}",
        "profiles.yml": PLAIN_DBT["profiles.yml"],
        "packages.yml": "packages: [{local: lib}]",
        "lib/dbt_project.yml": "name: lib",
    }
    refs, ephemeral = ["source('raw', 'foo')", "source('raw', 'a')"], set()
    for package, root in (("lib", "lib/"), ("shop", "")):
        models = []
        for name in chance.sample([name for name in NAMES if name not in ("orders", "orders_v1", "v1")], 9):
            is_ephemeral = chance.random() < 0.15
            config = f"alias='t{len(refs)}', materialized='{'ephemeral' if is_ephemeral else 'view'}'"
            parents = " ".join(f"{{{{ {ref} }}}}" for ref in chance.sample(refs, chance.randint(0, 2)))
            files[f"{root}models/{chance.choice(FOLDERS)}/{name}.sql"] = (
                f"{{{{ config({config}) }}}} select 1 as id -- {parents}"
            )
            tests = [
                {"not_null": {"name": "foo", "config": {"alias": f"a{len(refs)}"}}},
                {"relationships": {"to": chance.choice(refs), "field": "id"}},
            ]
            models.append(
                {"name": name, "columns": [{"name": "id", "data_tests": chance.sample(tests, chance.randint(0, 2))}]}
            )
            refs.append(f"ref('{package}', '{name}')")
            ephemeral |= {f"model.{package}.{name}"} if is_ephemeral else set()
        for version in (1, 2):
            files[f"{root}models/{chance.choice(FOLDERS)}/orders_v{version}.sql"] = (
                f"{{{{ config(alias='{package}{version}') }}}} select 1 as id"
            )
        models.append(
            {"name": "orders", "versions": [{"v": 1}, {"v": 2}], "columns": [{"name": "id", "data_tests": ["unique"]}]}
        )
        units = [{"name": "a", "model": "orders", "given": [], "expect": {"rows": [{"id": 1}]}}] * (package == "shop")
        files[f"{root}models/schema.yml"] = yaml.safe_dump({"models": models, "unit_tests": units})
    tables = [{"name": name, "columns": [{"name": "id", "data_tests": ["not_null"]}]} for name in ("foo", "a")]
    return files | {
        "models/sources.yml": yaml.safe_dump({"sources": [{"name": "raw", "tables": tables}]}),
        "seeds/orders/v1.csv": "id\n1",
        "tests/a.sql": "select 1 where false",
        "tests/foo/staging.sql": f"select 1 where false -- {{{{ {refs[-1]} }}}} {{{{ {refs[3]} }}}}",
    }, ephemeral


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 12))])
def test_dbt_ls_agrees_with_the_graph_for_every_task(project, dbt, seed):
    tools.skip_before_dbt(1, 9)
    files, ephemeral = awkward_project(random.Random(seed))
    project.write(files)
    cuts = []
    for config in ("task_per: model", "task_per: folder", "task_per: project\nseparate_tests: yes"):
        project.write({"config/base/airflow.yml": config}).run("dags")
        cuts.append(list(project.tasks().values()))
    tasks = [task for cut in cuts for task in cut]
    commands = [["--select", "fqn:*"]] + [
        task["command"][task["command"].index("--indirect-selection") :] for task in tasks
    ]
    tools.run(
        dbt.with_name("python"), "-c", JUDGE, project / "answer.json", input=json.dumps(commands), cwd=project.root
    )
    everything, *selected = tools.read_json(project / "answer.json")
    assert {task["id"]: sorted(task["nodes"]) for task in tasks} == {
        task["id"]: found for task, found in zip(tasks, selected, strict=True)
    }
    assert [sorted(task["nodes"]) for task in tasks] == selected
    for cut in cuts:
        assert sorted(key for task in cut for key in task["nodes"]) == sorted(set(everything) - ephemeral)
