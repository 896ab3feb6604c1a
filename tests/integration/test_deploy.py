import json
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from dagship.delivery.releases.outline import backfill_runs
from dagship.graph import schedules
from tests.rig import tools
from tests.rig.samples import IN_PODS, PLAIN_DBT, airbyte_files, dag_file
from tests.rig.server import Server

CONFIG = {"config/dev/airflow.yml": "dags_path: gs://composer/dags\nproject_name: shop"}
RECORD = "dagship/shop/dev/record.json"


@pytest.fixture
def project(project, gcs):
    gcs.seconds_between_writes = 0
    return project.write(CONFIG | {"dags/a.py": dag_file("a"), "dags/b.py": dag_file("b")})


def deploy(project, *arguments, code=0):
    return project.run("deploy", "--env", "dev", *arguments, code=code)


def uploads(gcs):
    return [json.loads(request.body.split(b"\r\n")[3])["name"] for request in gcs.writes if request.method == "POST"]


def test_only_changed_files_move_and_no_change_writes_nothing(project, gcs):
    project.commit(), deploy(project)
    gcs.requests.clear()
    project.write({"README.md": "words"}).commit()
    assert "no changes" in deploy(project).out and "no changes" in project.run("plan", "--env", "dev").out
    assert gcs.writes == []
    deploy(project.write({"dags/a.py": dag_file("a", "changed")}))
    assert [name for name in uploads(gcs) if name.startswith("dags/")] == ["dags/a.py"]


def test_only_our_own_files_are_deleted(project, gcs, folder):
    for name in ("airflow.cfg", "dags/airflow_monitoring.py"):
        gcs.put(name, "theirs")
    deploy(
        folder("team").write(
            {"config/dev/airflow.yml": "dags_path: gs://composer/dags", "dags/team.py": dag_file("team")}
        )
    )
    deploy(project)
    deploy(project.write({"dags/b.py": None}))
    assert set(gcs.files("dags/")) == {"a.py", "team.py", "airflow_monitoring.py"} and "airflow.cfg" in gcs.files()


def test_a_foreign_file_is_replaced_only_with_adopt_and_a_copy_is_kept(project, gcs):
    gcs.put("dags/a.py", "theirs")
    assert "--adopt" in deploy(project, code=4).err
    assert gcs.writes == []
    deploy(project, "--adopt")
    assert (
        gcs.files()["dags/a.py"].decode() == dag_file("a")
        and b"theirs" in gcs.files("dagship/shop/dev/replaced/").values()
    )


def test_a_file_that_another_project_adopted_is_no_longer_ours(project, gcs, folder):
    deploy(project)
    deploy(
        folder("team").write(
            {"config/dev/airflow.yml": "dags_path: gs://composer/dags", "dags/b.py": dag_file("b", "theirs")}
        ),
        "--adopt",
    )
    assert "does not own: b.py" in deploy(project, code=4).err
    deploy(project.write({"dags/b.py": None}))
    assert b"theirs" in gcs.files()["dags/b.py"]


def test_another_repository_of_the_same_name_cannot_take_our_records(project, gcs, folder):
    other = folder("other").write(CONFIG | {"dags/c.py": dag_file("c")})
    for checkout, url in ((project, "git@git.example:a/shop.git"), (other, "https://user:token@git.example/b/shop")):
        checkout.commit(), checkout.git("remote", "add", "origin", url)
    deploy(project)
    record = gcs.files()[RECORD]
    deploy(other, "--adopt")
    assert gcs.files()[RECORD] == record and set(gcs.files("dags/")) == {"a.py", "b.py", "c.py"}


def test_a_changed_dags_path_is_refused(project, gcs):
    deploy(project)
    gcs.put("dags/new/b.py", "theirs")
    project.write(
        {"config/dev/airflow.yml": "dags_path: gs://composer/dags/new\nproject_name: shop", "dags/b.py": None}
    )
    assert "would stay there" in deploy(project, code=4).err
    deploy(project, "--adopt")
    assert gcs.files()["dags/new/b.py"] == b"theirs"


def test_a_build_without_dags_is_refused(project, gcs):
    deploy(project)
    assert "no DAG" in deploy(project.write({"dags/a.py": None, "dags/b.py": None}), code=4).err
    assert len(gcs.files("dags/")) == 2


@pytest.mark.parametrize("command", ["deploy", "rollback"])
def test_a_merge_request_may_not_write(project, gcs, monkeypatch, command):
    monkeypatch.setenv("CI_MERGE_REQUEST_IID", "5")
    assert "a merge request may not" in project.run(command, "--env", "dev", code=4).err


def test_dps_loader_for_the_same_dag_is_named(project, gcs):
    gcs.put("dags/old/dag.py", "from dbt_airflow_factory import x")
    gcs.put("dags/old/config/base/airflow.yml", "dag:\n  dag_id: shop")
    project.write(airbyte_files("unused") | {"config/base/airbyte.yml": "tasks: [{task_id: s, connection_id: known}]"})
    assert 'loader gs://composer/dags/old/dag.py still defines the DAG "shop"' in deploy(project, code=4).err


@pytest.mark.parametrize("is_revert", [False, True])
def test_an_older_commits_late_pipeline_replaces_nothing(project, gcs, folder, is_revert):
    project.commit(), deploy(project)
    project.write({"dags/a.py": dag_file("a", "second")}).commit()
    late = folder("late")
    tools.git(late.root, "clone", "--quiet", "--depth=1", project.root.as_uri(), ".")
    newest = dag_file("a", "" if is_revert else "third")
    project.write({"dags/a.py": newest}).commit()
    deploy(project)
    assert "is older than" in deploy(late, "--adopt", code=4).err
    assert gcs.files()["dags/a.py"].decode() == newest


def test_status_shows_drift_and_a_deploy_mends_it(project, gcs):
    deploy(project)
    gcs.put("dags/a.py", "a hotfix")
    assert "drift: a.py was changed" in project.run("status", "--env", "dev").out
    project.run("plan", "--env", "dev")
    assert project.json("plan.json", "dev")["files"]["changed_by_hand"] == ["a.py"]
    deploy(project)
    assert "release 1 is live: 2 files, no drift" in project.run("status", "--env", "dev").out
    assert b"a hotfix" in gcs.files().values()


def test_rollback_goes_further_back_each_time_and_old_releases_are_pruned(project, gcs):
    project.write({"config/base/airflow.yml": "keep_releases: 3"})
    for number in range(1, 6):
        deploy(project.write({"dags/a.py": dag_file("a", number)}))
    assert len(gcs.files("dagship/shop/dev/releases/")) == 3
    for arguments, number in (((), 4), ((), 3), (("--to", "5"), 5)):
        project.run("rollback", "--env", "dev", *arguments)
        assert gcs.files()["dags/a.py"].decode() == dag_file("a", number)
    assert "The releases kept are 3, 4, 5" in project.run("rollback", "--env", "dev", "--to", "1", code=2).err


@pytest.mark.parametrize(("content", "said"), [('{"format": 2}', "Upgrade dagship"), ("{", "is damaged")])
def test_a_record_that_cannot_be_read_stops_the_deploy(project, gcs, content, said):
    gcs.put(RECORD, content)
    assert said in deploy(project, code=4).err
    assert gcs.writes == []


def test_a_deploy_waits_for_a_lock_to_expire(project, gcs):
    gcs.put("dagship/shop/dev/lock.json", json.dumps({"holder": "killed", "expires": time.time() + 2}))
    assert "Waiting for another deploy" in deploy(project).out
    assert "dagship/shop/dev/lock.json" not in gcs.files()


def test_worker_tasks_need_to_know_where_the_project_is(project, gcs, dbt):
    project.write(PLAIN_DBT)
    assert "project_dir_path and profile_dir_path" in deploy(project, code=4).err
    deploy(project.write({"config/dev/dbt.yml": "project_dir_path: /data/shop\nprofile_dir_path: /data/profiles"}))
    assert str(project.root).encode() not in gcs.files()["dags/shop.py"]


def test_the_plan_speaks_of_dags_tasks_schedules_and_tables(project, gcs, dbt):
    project.write(
        PLAIN_DBT
        | {
            "config/dev/dbt.yml": "project_dir_path: /p\nprofile_dir_path: /p",
            "config/base/airflow.yml": "dag: {schedule: '@daily'}",
        }
    )
    deploy(project)
    gcs.requests.clear()
    project.write(
        {
            "models/b.sql": None,
            "models/c.sql": "select 1",
            "models/a.sql": "{{ config(schema='raw') }} select 1 as id",
            "dags/b.py": None,
        }
    )
    more = "{dag_id: new, schedule: '@daily', start_date: 2024-01-01, end_date: 2024-01-10, catchup: yes}"
    project.write({"config/base/airflow.yml": f"dags: [{{dag_id: shop, schedule: '@hourly'}}, {more}]"}).run(
        "plan", "--env", "dev"
    )
    assert gcs.writes == []
    text = (project / "build/dev/plan.md").read_text()
    for line in (
        "It will backfill 10 runs",
        "Tasks added (1): `c`",
        "Tasks removed (1): `b`",
        "00:00` → `0 * * * * (UTC)",
        "from `shop.main.a` to `shop.main_raw.a`",
        "Files to delete (1): `b.py`",
    ):
        assert line in text


def test_a_backfill_counts_intervals_that_have_ended():
    schedule = schedules.of(
        "0 2 * * *", "Europe/Amsterdam", datetime(2026, 3, 27, tzinfo=ZoneInfo("Europe/Amsterdam")), catchup=True
    )
    assert backfill_runs(schedule, datetime(2026, 3, 31, 12, tzinfo=UTC)) == 4


def test_a_rehearsal_reaches_nothing_that_base_names(folder, gcs, airbyte, dbt):
    with Server() as registry:
        project = folder("example")
        tools.copy_example("dbt", project.root)
        project.write(
            {
                "config/local/execution_env.yml": None,
                "config/base/execution_env.yml": IN_PODS["config/base/execution_env.yml"].replace(
                    "registry.example", registry.host
                ),
            }
        )
        for name, line in (("airflow", "dags_path: gs://composer/dags"), ("airbyte", f"airbyte_url: {airbyte.url}")):
            project.write({f"config/base/{name}.yml": f"{line}\n" + (project / f"config/base/{name}.yml").read_text()})
        table = project.run("ci").out
        project.run("deploy"), project.run("image"), project.run("connections")
    assert (gcs.requests, airbyte.requests, registry.requests) == ([], [], [])
    assert (
        "dagship-placeholder-POSTGRES_BQ_CONNECTION" in (project / "build/local/bucket/dags/bike_hire.py").read_text()
    )
    results = dict(line.split()[:2] for line in table.partition("───\n")[2].splitlines() if line)
    assert {name for name, result in results.items() if result == "passed"} >= {
        "validate",
        "compile",
        "test",
        "dry-run",
        "dags",
        "verify",
        "deploy",
    }
    assert results["image"] == results["connections"] == "skipped"
