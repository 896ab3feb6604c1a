import random

import pytest
import yaml

from tests.rig.samples import airbyte_files, edges, from_manifest, node

BASH = "operator: airflow.operators.bash_operator.BashOperator\n"
DAILY = {"dags/METADATA.yml": "schedule: '@daily'"}


def debug(project, path):
    return yaml.safe_load((project / f"build/local/debug/{path}.out").read_text())


def built(project, files):
    project.write(files).run("dags", "--mode", "all")
    return {dag["id"]: edges({task["id"]: task for task in dag["tasks"]}) for dag in project.json("graph.json")["dags"]}


def test_a_reference_keeps_its_type_and_adds_its_dependency(project):
    first = BASH + "params: {table: sales.orders, size: 7, version: 1.10, extras: {a: [1, x]}}\nsql: select 1"
    second = (
        BASH
        + """
params:
  table: sales.totals
  extras: ${ task['root/sales/first'].params.extras }
  size: ${\xa0task["first"].params["size"]\xa0}
  mine: ${task.params.table} v${ task['first'].params.version } ${ task.params.extras.a[1] | upper }
sql: |
  select * from ${ task['root/sales/first'].params.table } -- ${HOME} ${X:-y} $${ task.kept } {{ ds }}
"""
    )
    assert built(project, {"dags/root/sales/first.yml": first, "dags/root/sales/second.yaml": second}) == {
        "root_sales": {"first": set(), "second": {"first"}}
    }
    assert debug(project, "root/sales/second") == {
        "dependencies": ["first"],
        "operator": "airflow.operators.bash_operator.BashOperator",
        "params": {"table": "sales.totals", "extras": {"a": [1, "x"]}, "size": 7, "mine": "sales.totals v1.10 X"},
        "sql": "select * from sales.orders -- ${HOME} ${X:-y} ${ task.kept } {{ ds }}\n",
    }


def test_a_dependency_on_another_dag_is_one_shared_sensor(project):
    files = DAILY | {"dags/root/raw/load.yml": BASH, "dags/root/ref/rates.yml": BASH}
    dags = built(
        project,
        files
        | {
            "dags/root/a.yml": BASH + "dependencies: [root/raw/load, root/ref]",
            "dags/root/b.yml": BASH + "dependencies: raw/load",
        },
    )
    sensors = ["___sensor_root_raw_load", "___sensor_root_ref"]
    assert dags["root"] == {"a": set(sensors), "b": {sensors[0]}} | {name: set() for name in sensors}
    assert debug(project, "root/a")["original_dependencies"] == ["root/raw/load", "root/ref"]
    expected = {"dependencies": [], "mode": "reschedule", "poke_interval": 600, "timeout": 3600}
    assert (
        expected
        | {"external_dag_id": "root_raw", "external_task_id": "load", "failed_states": ["failed", "upstream_failed"]}
    ).items() <= debug(project, f"root/{sensors[0]}").items()
    assert (
        expected | {"external_dag_id": "root_ref", "external_task_id": None, "failed_states": ["failed"]}
    ).items() <= debug(project, f"root/{sensors[1]}").items()


def test_decorators_apply_to_their_folder_and_below(project):
    after = (
        BASH
        + "bash_command: 'check ${task.task_id}...'\ntrigger_rule: all_done\nexecution_rule: after\ntarget_pattern: airflow.operators.bash.BashOperator"
    )
    files = {
        "dags/root/dq.decorator.yml": after,
        "dags/root/x/lock.decorator.yml": BASH + "execution_rule: before\ntarget_pattern: '*/b'",
    }
    files |= {
        "dags/root/x/a.yml": "operator: airflow.operators.empty.EmptyOperator",
        "dags/root/x/b.yml": BASH + "dependencies: [a]",
        "dags/rootless/b.yml": BASH,
    }
    assert built(project, files) == {
        "root_x": {
            "a": set(),
            "___decorator_lock_b": {"a"},
            "b": {"a", "___decorator_lock_b"},
            "___decorator_dq_b": {"b"},
        },
        "rootless": {"b": set()},
    }
    shown = debug(project, "root/x/___decorator_dq_b")
    assert (shown["bash_command"], shown["execution_rule"], shown["trigger_rule"]) == (
        "check b...",
        "after",
        "all_done",
    )
    assert "execution_rule" not in (project / "build/local/dags/root_x.py").read_text()


RULE = """
def validate_inlets(nodes_bag, node_id, node_type, node_data):
    if node_type == "task" and "inlets" not in nodes_bag[node_id]:
        raise ValueError(f"[NO_INLETS]: {node_id}")
"""


def test_rules_apply_to_their_folder_and_below_and_do_not_ship(project):
    project.write(
        {
            "dags/root/x/inlets.validation.py": RULE,
            "dags/root/free.yml": BASH,
            "dags/root/x/good.yml": BASH + "inlets: [a]",
            "dags/root/x/y/bad.yml": BASH,
        }
    )
    assert [line for line in project.run("validate", code=1).err.splitlines() if "ValueError" in line] == [
        "dags/root/x/y/bad.yml:1: ValueError: [NO_INLETS]: root/x/y/bad"
    ]
    built(project, {"dags/root/x/y/bad.yml": None})
    assert sorted(path.name for path in (project / "build/local/dags").iterdir()) == ["root.py", "root_x.py"]


def test_metadata_is_inherited_key_by_key(project):
    files = {
        "dags/METADATA.yml": f"schedule_interval: '@daily'\ndefault_args:\n  retries: 2\n  {BASH}",
        "dags/a/b/t.yml": "bash_command: true",
    }
    built(
        project,
        files
        | {
            "dags/a/METADATA.yml": "schedule: None\ntags: [x]\ndag_id: only_here\ndefault_args: {owner: me, doc: 'for ${ task.task_id }'}"
        },
    )
    text = (project / "build/local/dags/a_b.py").read_text()
    for part in ("schedule=None", "tags=['x']", "{'retries': 2, 'owner': 'me'}", "bash_command='true'", "doc='for t'"):
        assert part in text


def test_tasks_decorators_and_rules_reach_dbt_nodes_and_jobs(project):
    project.write(DAILY | {"config/base/airflow.yml": "dag: {schedule: '@daily'}\nseparate_tests: yes"})
    project.write(
        {
            "jobs/load/job.yml": "config: {job: {schedule: '@daily', start_date: 2024-01-01}}",
            "jobs/load/fetch.yml": BASH,
        }
    )
    project.write(
        {
            "dags/export/csv.yml": BASH
            + "bash_command: dump ${ task['dbt/a'].relation }\ndependencies: [model.shop.b, jobs/load/fetch]"
        }
    )
    project.write({"dags/audit.decorator.yml": BASH + "execution_rule: after\ntarget_pattern: dbt/b|jobs/.*"})
    assert edges(from_manifest(project, node("a", alias="apples"), node("b"), node("t", "b", kind="test")))[
        "___decorator_audit_b"
    ] == {"b"}
    assert set(project.tasks(dag=1)["csv"]["upstream"]) == {
        "___sensor_shop_a",
        "___sensor_shop_b.test",
        "___sensor_load_fetch",
    }
    assert "dump main.apples" in (
        project / "build/local/dags/export.py"
    ).read_text() and "___decorator_audit_fetch" in project.tasks(dag=2)
    assert (
        "[NO_INLETS]: dbt/a"
        in from_manifest(project.write({"dags/all.validation.py": RULE}), node("a"), node("b"), code=1).err
    )


def test_a_connections_id_is_filled_in_any_task(project):
    built(
        project,
        airbyte_files("http://unused")
        | {"dags/x/t.yml": BASH + "bash_command: sync ${POSTGRES_BQ_CONNECTION} ${HOME}"},
    )
    assert "sync dagship-placeholder-POSTGRES_BQ_CONNECTION ${HOME}" in (project / "build/local/dags/x.py").read_text()


def test_all_mistakes_are_shown_in_one_run_each_at_its_line(project):
    mistakes = {
        "dags/a/syntax.yml": ("a: [", "not valid YAML"),
        "dags/a/unknown.yml": (
            BASH + "dependencies:\n  - syntax\n  - extrct",
            ':4: there is no task or DAG "extrct"\n    4 |   - extrct\n  Did you mean "extract"?',
        ),
        "dags/a/key.yml": (BASH + "sql: |\n  one\n  ${ task['extract'].parms }", ':4: there is no "parms"'),
        "dags/a/name.yml": (BASH + "sql: ${ tsk['extract'] }", ':2: unknown name "tsk"'),
        "dags/a/escape.yml": (BASH + "sql: ${ task['extract'].__class__ }", ':2: there is no "__class__"'),
        "dags/a/call.yml": (BASH + "sql: ${ task['extract'].items() }", ":2: cannot read the reference"),
        "dags/a/self.yml": (
            BASH + "params: {x: '${ task.params.y }', y: '${ task.params.x }'}",
            ":2: references form a loop",
        ),
        "dags/a/code.yml": ("operator: os.system('x')", ":1: \"os.system('x')\" is not an import path"),
        "dags/a/none.yml": ("bash_command: x", ':1: "operator" is missing'),
        "dags/a/type.yml": (BASH + "retries: many", ':2: "retries" must be a whole number'),
        "dags/a/bad name.yml": (BASH, "is not an Airflow task id"),
        "dags/b/METADATA.yml": ("schedul: x", ':1: unknown key "schedul"'),
        "dags/c/one.yml": (
            BASH + "dependencies: [d]",
            ":2: tasks depend on each other in a loop: c/one -> d/two -> d/ -> c/one",
        ),
        "dags/top.yml": (BASH, "needs a folder"),
        "dags/x.validation.py": ("x = 1\nimport nothing_here", ":2: the rule cannot be loaded"),
    }
    project.write(DAILY | {name: text for name, (text, _) in mistakes.items()})
    project.write(
        {
            "dags/a/extract.yml": BASH + "params: {}",
            "dags/b/t.yml": BASH,
            "dags/d/two.yml": BASH + "doc: ${ task['c/one'].operator }",
        }
    )
    errors = project.run("validate", code=2).err
    blocks = errors.replace("\ndags/", "\0dags/").split("\0")
    assert {
        name: any(block.startswith(name) and said in block for block in blocks) for name, (_, said) in mistakes.items()
    } == dict.fromkeys(mistakes, True), errors
    assert len(blocks) == len(mistakes)


@pytest.mark.parametrize(
    ("upstream", "ours", "said"),
    [
        ("schedule: None", "schedule: None", "has no schedule"),
        ("schedule: '@daily'", "schedule: '@daily'\nstart_date: 2024-01-01\ncatchup: yes", "that one does not"),
        (
            "schedule: '@weekly'\nstart_date: 2024-01-01\ncatchup: yes",
            "schedule: '@daily'\nstart_date: 2024-01-01\ncatchup: yes",
            "first interval ends 2024-01-14",
        ),
        ("schedule: '@daily'\nstart_date: 2999-01-01", "schedule: '@daily'", "first interval ends 2999-01-02"),
        ("schedule: 7h", "schedule: '@daily'", "when it was switched on"),
    ],
)
def test_a_wait_that_could_never_end_is_an_error(project, upstream, ours, said):
    project.write(
        {
            "dags/up/METADATA.yml": upstream,
            "dags/up/t.yml": BASH,
            "dags/down/METADATA.yml": ours,
            "dags/down/t.yml": BASH + "dependencies: [up/t]",
        }
    )
    error = project.run("dags", code=2).err
    assert 'dags/down/t.yml:2: the wait for "up" could never end' in error and said in error


def test_references_can_chain_thousands_deep_but_not_explode(project):
    files = {f"dags/x/t{n + 1}.yml": BASH + f"doc: ${{ task['t{n}'].doc }}" for n in range(2000)}
    project.write(files | {"dags/x/t0.yml": BASH + "doc: first"}).run("dags")
    assert (project / "build/local/dags/x.py").read_text().count("doc='first'") == 2001
    project.write({name: text + text.partition("doc: ")[2] for name, text in files.items()})
    assert "passes 8 MiB" in project.run("dags", code=2).err


def test_any_reference_gives_a_value_or_a_message(project):
    chance = random.Random(3)
    pieces = [
        "${ ",
        "${",
        " }",
        "}",
        "task",
        "['a']",
        "[",
        "]",
        "'",
        '"',
        ".",
        "params",
        ".x",
        "[0]",
        "|",
        "upper",
        "$",
        "\n",
        "²",
        "env",
        "99999999999999999999",
    ]
    texts = ["${ task" + "".join(chance.choices(pieces, k=chance.randint(0, 6))) + " }" for _ in range(600)]
    project.write(
        {f"dags/x/t{n}.yml": BASH + yaml.safe_dump({"doc": text}) for n, text in enumerate(texts)}
        | {"dags/x/a.yml": BASH + "params: {x: [1]}"}
    )
    assert "cannot read the reference" in project.run("dags", code=2).err


def test_each_mode_writes_its_own_output_and_cleanup_only_ours(project):
    project.write({"dags/x/t.yml": BASH, "build/local/notes.txt": "mine"})
    outputs = {"native": "dags", "dagfactory": "dagfactory", "lineage": "lineage.html", "debug": "debug"}
    for mode, name in outputs.items():
        project.run("dags", "--mode", mode)
        assert {other for other in outputs.values() if (project / "build/local" / other).exists()} == {name}
        project.run("dags", "--mode", "cleanup")
    assert {path.name for path in (project / "build/local").iterdir()} == {".gitignore", "notes.txt"} and (
        project / "dags/x/t.yml"
    ).exists()


def test_no_link_leads_a_file_in_or_our_output_out(project, folder):
    outside = folder("outside").write({"secret.sql": "x"})
    project.write({"dags/x/t.yml": BASH}).run("dags")
    (project / "build/local/debug").symlink_to(outside.root)
    assert "out of build/" in project.run("dags", "--mode", "debug", code=4).err
    (project / "build/local/debug").unlink()
    (project / "dags/linked.sql").symlink_to(outside / "secret.sql")
    assert "leads outside" in project.run("deploy", code=4).err
    assert [path.name for path in outside.root.iterdir()] == ["secret.sql"]
