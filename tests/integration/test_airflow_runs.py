"""Generated DAGs, loaded and run by real Airflow 3 and 2.11."""

import json

import duckdb
import pytest

from tests.rig import tools
from tests.rig.samples import IN_PODS, PLAIN_DBT, airbyte_files, dag_file, from_manifest, node, source
from tests.rig.server import Reply, Server

AWKWARD = "it's \"q\" $HOME $(id) `id` \\n 数据 😀 {{ env_var('X') }} {% if %} {# #}\nsecond line\n"


def test_a_deployed_dag_syncs_builds_and_tests(project, dbt, airflow, airbyte):
    project.write(PLAIN_DBT | airbyte_files(airbyte.url, "local"))
    project.write(
        {
            "config/base/dbt.yml": "vars: {day: '{{ ds }}'}",
            "models/b.sql": "select id, '{{ var('day') }}' as day from {{ ref('a') }}",
        }
    )
    project.write({"config/base/airflow.yml": "dag: {schedule: '@daily'}\nuse_task_group: yes"})
    project.write(
        {
            "config/local/airbyte.yml": (project / "config/local/airbyte.yml")
            .read_text()
            .replace("asyncronous: false", "asyncronous: yes")
        }
    )
    project.run("deploy")
    connection = {
        "conn_type": "airbyte",
        "host": f"{airbyte.url}/api/public/v1/",
        "login": airbyte.client_id,
        "password": airbyte.client_secret,
    }
    airflow.env["AIRFLOW_CONN_AIRBYTE_CONNECTION_ID"] = json.dumps(connection)
    run = airflow.run(project / "build/local/bucket/dags", "shop", date="2026-03-04")
    assert run["tasks"] == dict.fromkeys(["sync", "sync.wait", "a.run", "a.test", "b.run"], "success"), airflow.log[
        -5000:
    ]
    assert [job["connectionId"] for job in airbyte.jobs] == [airbyte.only["connectionId"]]
    with duckdb.connect(project / "shop.duckdb") as database:
        assert database.sql("select * from b").fetchall() == [(1, "2026-03-04")]


def test_a_failing_unit_test_keeps_the_table_and_an_empty_selection_fails(project, dbt):
    unit = "unit_tests:\n  - {name: u, model: a, given: [], expect: {rows: [{id: 2}]}}"
    project.write(PLAIN_DBT | {"models/unit.yml": unit}).run("dags")
    assert "SKIP relation main.a" in tools.run(*project.tasks()["a"]["command"], cwd=project.root, check=False).stdout
    project.write({"models/b.sql": None})
    done = tools.run(*project.tasks()["b"]["command"], cwd=project.root, check=False)
    assert done.returncode and "does not match any enabled nodes" in done.stdout


def test_text_arrives_unchanged_and_each_failure_handler_delivers(project, airflow):
    with Server(lambda request: Reply(500 if "broken" in request.path else 200)) as hooks:
        handlers = [
            {
                "type": kind,
                "connection_id": name,
                "message_template": '"{task}" of {dag} at {execution_time}\n{url} {{x}}',
                "webserver_url": "https://airflow.example/",
            }
            for kind, name in [("slack", "broken"), ("slack", "slack"), ("teams", "teams"), ("google_chat", "chat")]
        ]
        project.write(
            {
                "engine.sh": '#!/bin/sh\nprintf %s "$TEXT" > env.txt\nfor a in "$@"; do [ "$last" = --vars ] && printf %s "$a" > vars.json; last=$a; done\nexit 1',
                "config/base/airflow.yml": json.dumps({"failure_handlers": handlers}),
                "config/base/dbt.yml": json.dumps(
                    {"vars": {"text": AWKWARD, "who": "by {{ dag_run.conf['who'] }}", "n": 3}}, ensure_ascii=False
                ),
                "config/base/bash.yml": json.dumps(
                    {"execution_script": "sh engine.sh", "envs": {"TEXT": AWKWARD + "{{ ds }}\n"}}, ensure_ascii=False
                ),
            }
        )
        from_manifest(project, node("a"), node("b", "a"))
        connections = {
            "BROKEN": {"password": f"{hooks.url}/broken/hook-s3cret"},
            "SLACK": {"schema": "http", "host": f"{hooks.host}/services", "password": "T0/B0/token"},
            "TEAMS": {
                "schema": "http",
                "host": "127.0.0.1",
                "port": int(hooks.host.split(":")[1]),
                "extra": {"webhook_token": "teams/token"},
            },
            "CHAT": {"host": f"{hooks.url}/v1/spaces/x/messages?key=k"},
        }
        airflow.env |= {
            f"AIRFLOW_CONN_{name}": json.dumps({"conn_type": "http"} | fields) for name, fields in connections.items()
        }
        run = airflow.run(project / "build/local/dags", "shop", date="2026-03-04", conf={"who": 'a "b"\\'})
    assert run == {"state": "failed", "tasks": {"a": "failed", "b": "upstream_failed"}}
    assert tools.read_json(project / "vars.json") == {"text": AWKWARD, "who": 'by a "b"\\', "n": 3}
    assert (project / "env.txt").read_text() == AWKWARD + "2026-03-04\n"
    _, slack, teams, chat = hooks.requests
    assert [request.target for request in (slack, teams, chat)] == [
        "/services/T0/B0/token",
        "/teams/token",
        "/v1/spaces/x/messages?key=k",
    ]
    assert slack.json["text"] == chat.json["text"] == teams.json["attachments"][0]["content"]["body"][0]["text"]
    assert (
        slack.json["text"].startswith('"a" of shop at 2026-03-04')
        and "\nhttps://airflow.example/dags/shop/" in slack.json["text"]
    )


def test_a_schedule_means_the_same_on_both_airflows_across_a_clock_change(project, airflow):
    project.write(
        IN_PODS
        | {
            "config/base/airflow.yml": "dag: {schedule: 05 4 * * *, timezone: Europe/Amsterdam, start_date: 2026-03-28, catchup: yes}"
        }
    )
    from_manifest(project, node("a"))
    code = """
from airflow.serialization import serialized_objects as module
serializer = getattr(module, "DagSerialization", None) or module.SerializedDAG
from airflow.timetables.base import TimeRestriction
dag = serializer.from_dict(serializer.to_dict(dags["shop"]))
run = dag.timetable.next_dagrun_info(last_automated_data_interval=None, restriction=TimeRestriction(dag.start_date, None, dag.catchup))
answer = [moment.isoformat() for moment in run.data_interval] + ["airflow.providers.cncf.kubernetes.operators.pod" in sys.modules]
"""
    assert airflow.evaluate(project / "build/local/dags", code) == [
        "2026-03-28T03:05:00+00:00",
        "2026-03-29T02:05:00+00:00",
        False,
    ]


def test_files_are_deterministic_and_clean_python(project):
    project.write(
        IN_PODS
        | airbyte_files("http://unused")
        | {"config/base/airflow.yml": "failure_handlers: [{type: slack, connection_id: s}]\nuse_task_group: yes"}
    )
    nodes = [
        source("orders"),
        node("a", "source.shop.raw.orders", meta={"dagship": {"retries": 2}}),
        node("{b}", "a"),
        node("t", "a", "{b}", kind="test"),
    ]
    path = project / "build/local/dags/shop.py"
    from_manifest(project, *nodes)
    first = path.read_bytes()
    from_manifest(project, *reversed(nodes))
    assert path.read_bytes() == first
    tools.run("ruff", "check", "--isolated", "--no-cache", "--select", "F,E9", "--ignore", "F401", path)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"dags/mine.py": "from airflow import DAG\nimport no_such_module"}, "dags/mine.py:2: Airflow"),
        ({"dags/mine.py": dag_file("shop")}, "shop"),
        ({"dags/.airflowignore": "shop.py"}, 'does not find the DAG "shop"'),
        ({"config/base/k8s.yml": "volumes: [{name: v, empty_dirr: {medium: Memory}}]"}, "emptyDirr"),
    ],
    ids=["import", "same id", "ignored", "pod field"],
)
def test_verify_catches_what_only_airflow_can(project, dbt, files, said):
    assert said in project.write(PLAIN_DBT | IN_PODS | files).run("verify", code=1).err


def test_verify_takes_the_airflow_that_it_is_given(project, airflow):
    project.write({"dags/mine.py": "from helpers import NAME\n" + dag_file("mine"), "dags/helpers.py": "NAME = 1"})
    assert f"Airflow {airflow.version} loads 1 DAG" in project.run("verify", "--python", airflow.python).out
