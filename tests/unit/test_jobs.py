import random
import re
from contextlib import suppress
from datetime import datetime, timedelta

import pytest
import sqlglot

from dagship.config import relative_dates
from dagship.project import Project, graph

BASH = "operator: airflow.operators.bash.BashOperator\nbash_command: echo\n"
EMPTY = "airflow.operators.empty.EmptyOperator"
GOOGLE = "client_cloud:\n  type: google\n  db_engine: bigquery\n  db_conn_id: gcp\n  project_id: my-project\n  dataset_id: sales\n  folder: ''\n  timezone: Europe/Amsterdam\n"
AMAZON = (
    "client_cloud: {type: amazon, db_engine: snowflake, db_conn_id: snow, database: PROD, schema: SALES, storage: s3}\n"
)
JOB = {
    "jobs/ads/job.yml": "tasks: [fetch, total]\nrelationships:\n  - fetch: total",
    "jobs/ads/fetch.yml": BASH,
    "jobs/ads/total.yml": BASH,
}


def dag(project):
    (found,) = graph.read(Project.open(project.root, "local"), None).dags
    return found


def test_a_job_has_the_documented_defaults(project):
    found = dag(project.write(JOB | {"jobs/global.yml": "job:\n  schedule: @daily\n  start_date: 2024-01-01"}))
    assert (found.id, found.schedule.cadence, found.schedule.catchup) == ("ads", "0 0 * * *", True)
    assert found.arguments == {"max_active_runs": 1, "max_active_tasks": 255}
    assert found.default_args == {
        "email_on_failure": False,
        "email_on_retry": False,
        "depends_on_past": True,
        "retries": 0,
        "retry_delay": timedelta(minutes=5),
    }
    assert {task.id: task.upstream for task in found.tasks} == {"fetch": (), "total": ("fetch",)}


def test_the_jobs_config_lies_over_the_global_file(project):
    shared = (
        GOOGLE
        + "job:\n  # who\n  email: a@example.com, b@example.com\n  owner: data\n  retries: 2\n  retry_delay: 10\n  email_on_failure: yes\n  backfill: no"
    )
    own = "config:\n  job: {schedule: 05 2 * * *, retries: 1, description: Ads}\n  task: {slack_channel: alerts, slack_on_failure: yes, pool: ads}"
    found = dag(project.write(JOB | {"jobs/global.yml": shared, "jobs/ads/job.yml": own}))
    assert (found.schedule.cadence, found.schedule.zone, found.schedule.catchup) == (
        "05 2 * * *",
        "Europe/Amsterdam",
        False,
    )
    expected = {
        "email": ["a@example.com", "b@example.com"],
        "owner": "data",
        "retries": 1,
        "retry_delay": timedelta(minutes=10),
        "email_on_failure": True,
        "pool": "ads",
    }
    assert expected.items() <= found.default_args.items()
    assert [(handler["type"], handler["channel"]) for handler in found.failure_handlers] == [("slack", "alerts")]


def test_a_job_that_is_switched_off_cannot_run(project):
    found = dag(project.write(JOB | {"jobs/ads/job.yml": "status: 0\nconfig: {job: {schedule: '@daily'}}"}))
    assert (found.schedule.cadence, found.arguments["max_active_runs"]) == (None, 0)


@pytest.mark.parametrize(("environment", "expected"), [("production", (0, "echo")), ("development", (9, "sandboxed"))])
def test_the_sandbox_applies_only_in_development(project, environment, expected):
    project.write(
        JOB
        | {
            "jobs/global.yml": f"job: {{environment: {environment}}}",
            "jobs/ads/sandbox/job.yml": "config: {job: {retries: 9}}",
            "jobs/ads/sandbox/fetch.yml": "bash_command: sandboxed",
        }
    )
    found = dag(project)
    assert (found.default_args["retries"], found.tasks[0].arguments["bash_command"]) == expected


def test_sql_runs_on_bigquery_and_its_table_expires_from_the_run(project):
    project.write(
        JOB
        | {
            "jobs/global.yml": GOOGLE + "  table_expiration: +1 month",
            "jobs/ads/total.yml": "destination_table: totals\nsql: total.sql",
        }
    )
    task = dag(project.write({"jobs/ads/total.sql": "select * from ${ nothing } -- end"})).tasks[1]
    query = task.arguments["configuration"]["query"]
    assert task.operator.endswith("BigQueryInsertJobOperator") and (
        task.arguments["gcp_conn_id"],
        task.arguments["location"],
    ) == ("gcp", "EU")
    assert query["defaultDataset"] == {"projectId": "my-project", "datasetId": "sales"}
    start = query["query"].partition("\n")[0]
    assert (
        start
        == "CREATE OR REPLACE TABLE `my-project.sales.totals` OPTIONS (expiration_timestamp = TIMESTAMP(DATETIME_ADD(CURRENT_DATETIME('Europe/Amsterdam'), INTERVAL 1 MONTH), 'Europe/Amsterdam')) AS"
    )
    assert isinstance(sqlglot.parse_one(f"{start} select 1", "bigquery"), sqlglot.exp.Create)


def test_sql_runs_on_snowflake(project):
    task = dag(
        project.write(
            JOB
            | {
                "jobs/global.yml": AMAZON,
                "jobs/ads/total.yml": "retries: 3\nsql: select * from ${ client_cloud.schema }.t",
            }
        )
    ).tasks[1]
    assert {
        "conn_id": "snow",
        "sql": "select * from SALES.t",
        "hook_params": {"database": "PROD", "schema": "SALES"},
        "retries": 3,
    }.items() <= task.arguments.items()


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"jobs/ads/job.yml": "tasks:\n  - fetch\n  - totl"}, "jobs/ads/job.yml:3: there is no totl.yml"),
        ({"jobs/ads/job.yml": "relationships:\n  - fetch: totl"}, 'jobs/ads/job.yml:2: "totl" is not among'),
        ({"jobs/ads/job.yml": "relationships: [{fetch: total}, {total: fetch}]"}, "in a loop"),
        ({"jobs/ads/job.yml": "config: {job: {id: other}}"}, "its folder's name"),
        ({"jobs/global.yml": GOOGLE.replace("type: google", "type: ibm")}, "jobs/global.yml:2:"),
        ({"jobs/global.yml": AMAZON.replace("database: PROD, ", "")}, "snowflake needs database"),
        ({"jobs/global.yml": "job:\n  start_date: last spring"}, "jobs/global.yml:2:"),
        ({"jobs/ads/total.yml": "sql: select 1"}, "needs a warehouse"),
        (
            {"jobs/global.yml": GOOGLE, "jobs/ads/total.yml": "sql: select 1\ndestination_table: a`; drop table b"},
            "total.yml:2:",
        ),
    ],
)
def test_a_mistake_in_a_job_is_named(project, files, said):
    assert said in project.write(JOB | files).run("validate", code=2).err


@pytest.mark.parametrize(
    ("path", "broken"),
    [
        ("jobs/ads/job.yml", "tasks: [fetch"),
        ("jobs/ads/job.yml", "statsu: true"),
        ("jobs/ads/job.yml", "config: {job: {schedule: often}}"),
        ("jobs/global.yml", "job: {schedule"),
        ("dags/middle/METADATA.yml", "schedule: often"),
        ("dags/middle/METADATA.yml", "schedule: [@daily"),
        ("dags/METADATA.yml", "schedule: [@daily"),
    ],
)
def test_what_depends_on_a_broken_dag_is_no_second_error(project, path, broken):
    daily = "schedule: '@daily', start_date: 2024-01-01"
    chain = {
        "jobs/global.yml": f"job: {{{daily}, backfill: true}}",
        "dags/METADATA.yml": f"{{{daily}, catchup: true, default_args: {{operator: {EMPTY}}}}}",
        "dags/middle/t.yml": BASH + "dependencies: [jobs/ads, ads/total]\ndoc: ${ task['ads/fetch'].bash_command }",
        "dags/daily.validation.py": "def validate_it(bag, path, kind, data):\n assert kind != 'dag' or data['schedule']",
        "dags/last/t.yml": "dependencies: [middle/t]",
    }
    project.write(JOB | chain).run("validate")
    said = project.write({path: broken}).run("validate", code=2).err
    assert re.findall(r"^(\S+):\d+: ", said, re.MULTILINE) == [path]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("yesterday", "2026-03-30 00:00"),
        ("3 days ago", "2026-03-28 00:00"),
        ("today - 1 month", "2026-02-28 00:00"),
        ("-2 weeks", "2026-03-17 00:00"),
        ("now +1h", "2026-03-31 11:30"),
        ("in 1 year", "2027-03-31 00:00"),
    ],
)
def test_relative_dates(text, expected):
    assert f"{relative_dates.parse(text).at(datetime(2026, 3, 31, 10, 30, 5)):%Y-%m-%d %H:%M}" == expected


def test_any_relative_date_gives_a_value_or_a_message():
    chance, found = random.Random(5), []
    for _ in range(3000):
        with suppress(ValueError):
            date = relative_dates.parse(
                "".join(
                    chance.choices(
                        ["today", " ", "+", "-", "99", "1", "٣", " years", " days", " ago", ",", "in "],
                        k=chance.randint(1, 8),
                    )
                )
            )
            found.append(date if isinstance(date, datetime) else date.at(datetime(2026, 1, 1)))
    assert len(found) > 20


def test_a_relative_date_counts_from_the_commit_and_stays_while_its_text_does(project, monkeypatch):
    def deployed(day, text):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{day}T12:00:00Z")
        project.write(
            JOB
            | {
                "jobs/global.yml": f"job: {{schedule: '@daily', start_date: {text}}}",
                "dags/after/t.yml": BASH + "dependencies: [jobs/ads]",
            }
        ).commit()
        project.run("deploy")
        return [(project / f"build/local/bucket/dags/{name}.py").read_text() for name in ("ads", "after")]

    assert all(
        "datetime(2026, 5, 7," in text
        for text in deployed("2026-05-10", "3 days ago") + deployed("2026-06-20", "3 days ago")
    )
    assert all("datetime(2026, 6, 18," in text for text in deployed("2026-06-20", "2 days ago"))
