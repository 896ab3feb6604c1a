import json
import random

import pytest
import yaml

from tests.rig import tools
from tests.rig.airflow import Airflow
from tests.rig.samples import IN_PODS, from_manifest, node

BASH = "operator: airflow.operators.bash_operator.BashOperator\n"
AWKWARD = 'it\'s "q" \'\'\' """ \\ \\n {x} {{ y }} ${HOME} 数据 😀 \u2028 \r\n# second line\n'
SHAPE = (
    "answer = {key: {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks} for key, dag in dags.items()}"
)


def test_the_example_runs_and_its_sensors_pass(project, airflow):
    tools.copy_example("yaml", project.root)
    project.run("verify", "--python", airflow.python)
    code = """
import pendulum
dag = dags["energy_billing"]
end = pendulum.parse("2026-03-04T04:30:00+01:00")
answer = {task.external_dag_id: task.execution_date_fn(None, data_interval_end=end).isoformat() for task in dag.tasks if task.task_id.startswith("___sensor")}
"""
    dates = airflow.evaluate(project / "build/local/dags", code)
    assert dates == {"energy_meters": "2026-03-04T02:00:00+00:00", "tariffs": "2026-03-02T23:00:00+00:00"}
    runs = [{"dag": name, "date": date} for name, date in dates.items()] + [
        {"dag": "energy_billing", "date": "2026-03-04T03:30:00Z"}
    ]
    results = airflow.finish(airflow.start(project / "build/local/dags", *runs))
    assert {state for run in results for state in run["tasks"].values()} == {"success"}
    assert results[-1]["tasks"].keys() >= {
        "___sensor_energy_meters_clean_readings",
        "___sensor_tariffs_publish_prices",
        "invoices",
    }


def test_a_sensor_fails_when_its_upstream_has(project, airflow):
    project.write(
        {
            "dags/METADATA.yml": "schedule: '@daily'",
            "dags/up/t.yml": BASH + "bash_command: exit 1",
            "dags/down/t.yml": BASH + "bash_command: 'true'\ndependencies: [up/t]",
        }
    ).run("dags")
    runs = airflow.finish(
        airflow.start(
            project / "build/local/dags", {"dag": "up", "date": "2026-03-03"}, {"dag": "down", "date": "2026-03-04"}
        )
    )
    assert runs[1]["tasks"] == {"___sensor_up_t": "failed", "t": "upstream_failed"}


def test_waits_agree_with_airflows_own_timetables(project, airflow):
    chance = random.Random(11)
    crons = [
        "0 * * * *",
        "*/20 * * * *",
        "05 2 * * *",
        "30 1,2,3 * * *",
        "0 4 * * *",
        "0 0 * * 0",
        "0 6 * * 1-5",
        "0 */5 * * *",
        "0 0 1,15 * *",
        "90m",
        "1d",
    ]
    zones = ["UTC", "Europe/Amsterdam", "America/New_York", "Asia/Kolkata", "Australia/Adelaide"]
    for number in range(40):
        month = chance.choice([3, 10])
        for side, start in (("up", f"2026-{month - 2:02}-25"), ("down", f"2026-{month:02}-01")):
            settings = {
                "schedule": chance.choice(crons),
                "timezone": chance.choice(zones),
                "start_date": start,
                "catchup": True,
            }
            project.write(
                {
                    f"dags/{side}{number}/METADATA.yml": json.dumps(settings),
                    f"dags/{side}{number}/t.yml": BASH
                    + "bash_command: x\n"
                    + f"dependencies: [up{number}]" * (side == "down"),
                }
            )
    project.run("dags")
    code = """
import bisect, datetime
from airflow.serialization import serialized_objects as module
from airflow.timetables.base import TimeRestriction
serializer = getattr(module, "DagSerialization", None) or module.SerializedDAG
def intervals(dag, until):
    timetable, found = serializer.from_dict(serializer.to_dict(dag)).timetable, [None]
    while not found[-1] or found[-1].end < until:
        found.append(timetable.next_dagrun_info(last_automated_data_interval=found[-1], restriction=TimeRestriction(dag.start_date, None, True)).data_interval)
    return found[1:]
answer = {"checked": 0, "wrong": []}
for number in range(40):
    down = dags[f"down{number}"]
    ours = intervals(down, down.start_date + datetime.timedelta(days=37))
    theirs = intervals(dags[f"up{number}"], ours[-1].end)
    ends = [run.end for run in theirs]
    # Every run on the days when clocks change, a sample of the others, and runs started by hand.
    chosen = [run.end for index, run in enumerate(ours) if index % 23 == 0 or run.end.add(hours=12).day_of_week == 6]
    for end in chosen[:: len(chosen) // 150 + 1] + [ours[0].end + datetime.timedelta(minutes=17)]:
        expected = theirs[bisect.bisect_right(ends, end) - 1].start
        answer["checked"] += 1
        if (got := down.get_task(f"___sensor_up{number}").execution_date_fn(None, data_interval_end=end)) != expected:
            answer["wrong"].append([number, end, got, expected])
"""
    answer = airflow.evaluate(project / "build/local/dags", code)
    assert answer["wrong"] == [] and answer["checked"] > 1000


def test_any_value_reaches_the_operator_unchanged(project, airflow):
    task = {
        "bash_command": AWKWARD,
        "sql": "select 1",
        "env": {"A": AWKWARD},
        "params": {AWKWARD: [AWKWARD]},
        "execution_timeout": "5m",
        "class": 1,
    }
    files = {
        "dags/x/t.yml": BASH + yaml.safe_dump(task),
        "dags/x/METADATA.yml": yaml.safe_dump({"description": AWKWARD}),
    }
    files |= {
        "dags/x/p.yml": "operator: airflow.operators.python_operator.PythonOperator\npython_callable: helpers.task",
        "dags/helpers.py": "def task(): return 7",
    }
    project.write(files | {"dags/x/e.yml": "operator: airflow.operators.dummy_operator.DummyOperator"}).run("dags")
    code = "t = dags['x'].get_task('t'); answer = [t.bash_command, t.env['A'], dict(t.params), dags['x'].description, t.execution_timeout.seconds, dags['x'].get_task('p').python_callable()]"
    assert airflow.evaluate(project / "build/local/dags", code) == [
        AWKWARD,
        AWKWARD,
        {AWKWARD: [AWKWARD]},
        AWKWARD,
        300,
        7,
    ]


def test_verify_catches_a_misspelt_argument_or_operator_at_its_file(project):
    project.write(
        {
            "dags/a/t.yml": BASH + "bash_command: x\nsql: kept\nretrys: 2",
            "dags/b/t.yml": BASH.replace("BashOp", "BahsOp"),
        }
    )
    project.write(
        {
            "dags/c/s.yml": BASH + "bash_command: x",
            "dags/c/t.yml": BASH + "bash_comand: x",
            "dags/d/t.yml": BASH + "bash_command: '{{ ds'",
        }
    )
    errors = project.run("verify", code=1).err
    assert 'dags/a/t.yml:4: BashOperator takes no "retrys"' in errors and '"sql"' not in errors
    assert {line.split(":")[0] for line in errors.splitlines() if line.startswith("dags/")} == {
        f"dags/{name}/t.yml" for name in "abcd"
    }


@pytest.mark.parametrize(
    "config",
    [
        {},
        IN_PODS
        | {
            "config/base/k8s.yml": "envs: {A: b}\nresources: {limits: {cpu: 1}}\nsecrets: [{deploy_type: env, deploy_target: X, secret: s, key: k}]"
        },
    ],
    ids=["bash", "k8s"],
)
def test_the_dagfactory_output_loads_with_the_same_tasks_and_edges(project, tmp_path, config):
    tools.copy_example("yaml", project.root)
    project.write(
        config
        | {
            "config/base/airflow.yml": "failure_handlers: [{type: slack, connection_id: s}]",
            "dags/energy/meters/extra.yml": "bash_command: x\nsql: y",
        }
    )
    from_manifest(project, node("a"), node("b", "a"), arguments=["--mode", "dagfactory"])
    airflow = Airflow("3.3.1", tmp_path)
    airflow.python = tools.yaml_peers()
    expected = {
        dag["id"]: {task["id"]: sorted(task["upstream"]) for task in dag["tasks"]}
        for dag in project.json("graph.json")["dags"]
    }
    assert len(expected) == 4 and airflow.evaluate(project / "build/local/dagfactory", SHAPE) == expected


@pytest.mark.full
def test_sql_tasks_load_in_their_providers(project):
    clouds = {
        "g": "google, db_engine: bigquery, project_id: p, dataset_id: d",
        "s": "amazon, db_engine: snowflake, database: D, schema: S",
    }
    for name, cloud in clouds.items():
        project.write(
            {
                f"jobs/{name}/job.yml": f"config: {{client_cloud: {{db_conn_id: c, type: {cloud}}}}}",
                f"jobs/{name}/t.yml": "sql: select 1\ndestination_table: t",
            }
        )
    ran = project.run("verify")
    assert "loads 2 DAGs" in ran.out and "warning" not in ran.err
