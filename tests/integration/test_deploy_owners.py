"""No two projects share a record, a file, a DAG or a review's schema."""

import shutil
import zipfile
from pathlib import Path

import pytest

from dagship.graph import ids
from dagship.project import Project
from tests.rig import tools
from tests.rig.releases import (
    REMOTE,
    clone,
    deploy,
    edit_json,
    fixed_commit,
    live_files,
    rollback,
    status,
    to_bucket,
    write_departments,
    yaml_dag,
)
from tests.rig.samples import PLAIN_DBT, dag_file

# What the first released dagship wrote for two deploys of finance/airflow. These files are never written again.
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1"


@pytest.fixture
def bucket(tmp_path):
    return tmp_path / "bucket"


@pytest.fixture
def repo(folder):
    return folder("repo")


@pytest.fixture
def finance(folder):
    return folder("repo/finance/airflow")


@pytest.fixture
def marketing(folder):
    return folder("repo/marketing/airflow")


def commit_departments(repo, has_git=True):
    for day, word in ((1, "one"), (2, "two")):
        write_departments(repo.root, word)
        if has_git:
            fixed_commit(repo.root, day)
    if has_git:
        repo.git("remote", "add", "origin", REMOTE)


@pytest.mark.parametrize("has_git", [True, False])
def test_two_folders_of_one_name_both_deploy_and_both_stay(repo, finance, marketing, bucket, has_git):
    commit_departments(repo, has_git)
    deploy(finance), deploy(marketing)
    deploy(marketing.write(yaml_dag("marketing", "three")))
    assert "no changes" in deploy(finance).out and set(live_files(bucket)) == {"finance.py", "marketing.py"}
    assert "release 1 is live" in status(finance) and "release 2 is live" in status(marketing)
    rollback(marketing)
    assert all("echo two" in text for text in live_files(bucket).values()) and len(live_files(bucket)) == 2


def test_first_deploys_at_the_same_time_get_records_of_their_own(repo, finance, marketing, bucket):
    commit_departments(repo)
    with tools.serving(["dagship", "deploy", "--env", "dev"], repo / "log", cwd=finance.root) as first:
        tools.run("dagship", "deploy", "--env", "dev", cwd=marketing.root)
        assert first.wait(60) == 0
    assert set(live_files(bucket)) == {"finance.py", "marketing.py"}
    assert len(list(bucket.glob("dagship/*/dev/record.json"))) == 2


@pytest.mark.parametrize("has_git", [True, False])
def test_released_records_open_for_their_owner_and_for_nobody_else(repo, finance, marketing, bucket, has_git):
    commit_departments(repo, has_git)
    shutil.copytree(FORMAT_1 / ("with_git" if has_git else "without_git"), bucket / "dagship")
    (archive,) = bucket.glob("dagship/airflow/dev/releases/2-*.zip")
    (bucket / "dags").mkdir()
    with zipfile.ZipFile(archive) as content:
        (bucket / "dags/finance.py").write_bytes(content.read("files/finance.py"))
    record = (bucket / "dagship/airflow/dev/record.json").read_bytes()

    assert "nothing is deployed" in status(marketing)
    assert "nothing has been deployed" in rollback(marketing, code=2).err
    deploy(marketing, "--adopt")
    assert (bucket / "dagship/airflow/dev/record.json").read_bytes() == record

    assert "release 2 is live: 1 file, no drift" in status(finance)
    rollback(finance)
    assert "echo one" in live_files(bucket)["finance.py"]
    assert "release 3" in deploy(finance.write(yaml_dag("finance", "three"))).out
    assert set(live_files(bucket)) == {"finance.py", "marketing.py"}


@pytest.mark.parametrize("place", ["teams/finance/airflow", "finance/pipelines", "."])
def test_a_moved_project_keeps_its_releases(repo, finance, folder, bucket, place):
    finance.write(to_bucket(bucket / "dags") | yaml_dag("a") | yaml_dag("b") | yaml_dag("c"))
    repo.commit(), deploy(finance)
    moved = folder(f"repo/{place}")
    for name in ("dags", "config"):
        (finance / name).rename(moved / name)
    shutil.rmtree(moved / "dags/c")
    repo.commit()
    assert "release 2" in deploy(moved).out and set(live_files(bucket)) == {"a.py", "b.py"}
    assert "release 1 is live" in rollback(moved).out


def test_a_project_that_replaces_a_namesake_is_no_move(repo, finance, marketing, bucket):
    finance.write(to_bucket(bucket / "dags") | yaml_dag("finance"))
    repo.commit(), deploy(finance)
    shutil.rmtree(finance.root)
    marketing.write(to_bucket(bucket / "dags") | yaml_dag("marketing"))
    repo.commit(), deploy(marketing)
    assert set(live_files(bucket)) == {"finance.py", "marketing.py"}


def test_a_fork_or_a_renamed_repository_must_say_which_it_is(repo, folder, bucket):
    repo.write({"config/dev/airflow.yml": f"dags_path: {bucket}/dags\nproject_name: shop"} | yaml_dag("a")).commit()
    repo.git("remote", "add", "origin", REMOTE)
    deploy(repo), deploy(repo.write(yaml_dag("a", "two")))
    assert "release 1 is live" in rollback(clone(repo, folder("alias"), remote="work:data/platform")).out
    fork = clone(repo, folder("fork"), remote="https://git.example/others/platform").write(yaml_dag("b"))
    assert "another repository, git.example/data/platform" in deploy(fork, code=4).err
    assert "another repository" in rollback(fork, "--to", "2", code=4).err
    assert "release 3" in deploy(fork, "--adopt").out and "no changes" in deploy(fork).out


def test_names_that_become_equal_as_ids_stay_apart(repo, folder, bucket):
    projects = [folder(f"repo/{name}") for name in ("my team", ids.legal("my team"))]
    for number, project in enumerate(projects):
        project.write(to_bucket(bucket / "dags") | yaml_dag(f"dag{number}"))
    repo.commit()
    deploy(projects[0]), deploy(projects[1])
    assert set(live_files(bucket)) == {"dag0.py", "dag1.py"}


def test_dbt_projects_of_one_name_share_neither_their_dag_nor_a_review(repo, finance, marketing, bucket, dbt):
    for project in (finance, marketing):
        project.write(PLAIN_DBT | to_bucket(bucket / "dags"))
    repo.commit(), deploy(finance)
    first = live_files(bucket)
    assert "does not own: shop.py" in deploy(marketing, code=4).err
    deploy(marketing.write({"config/base/airflow.yml": "dag: {dag_id: marketing}"}))
    assert live_files(bucket).keys() == {"shop.py", "marketing.py"} and first.items() <= live_files(bucket).items()
    ours, theirs = (Project.open(project.root, "dev").review("7") for project in (finance, marketing))
    assert ours.name.startswith("ci_shop_7_") and not ours.owns(theirs.name)


@pytest.mark.parametrize(
    "source",
    [
        dag_file("sales"),
        "from airflow import models\nNAME = 'sales'\nwith models.DAG(dag_id=NAME):\n    pass\n",
        "from airflow.sdk import dag\n@dag(schedule=None)\ndef sales():\n    pass\nsales()\n",
    ],
    ids=["typed", "constant", "decorator"],
)
def test_a_dag_id_that_any_other_file_defines_is_refused(project, gcs, source):
    gcs.put("dags/theirs/any.py", source)
    project.write(to_bucket("gs://composer/dags/ours") | yaml_dag("sales"))
    assert 'dags/theirs/any.py already defines the DAG "sales"' in deploy(project, "--adopt", code=4).err
    assert gcs.writes == []


def test_a_file_that_airflow_ignores_defines_no_dag(project, folder, bucket):
    folder("bucket/dags").write({"old/any.py": dag_file("sales"), ".airflowignore": "old/  # retired"})
    deploy(project.write(to_bucket(bucket / "dags") | yaml_dag("sales")))
    assert "sales.py" in live_files(bucket)


def test_an_edit_may_not_take_the_id_of_a_project_with_records_elsewhere(project, folder, bucket, tmp_path):
    config = {"config/dev/airflow.yml": f"dags_path: {bucket}/dags/theirs\nstate_path: {tmp_path}/state"}
    deploy(folder("team").write(config | yaml_dag("sales")))
    deploy(project.write(to_bucket(bucket / "dags/ours") | {"dags/a.py": dag_file("a")}))
    assert 'defines the DAG "sales"' in deploy(project.write({"dags/a.py": dag_file("sales")}), code=4).err


def test_two_environments_in_one_airflow_are_refused(project, bucket):
    project.write(to_bucket(bucket / "dags", "dev", "prod") | yaml_dag("sales"))
    deploy(project)
    assert "does not own: sales.py" in deploy(project, env="prod", code=4).err
    project.write(to_bucket(bucket / "dags/prod", "prod"))
    assert 'already defines the DAG "sales"' in deploy(project, env="prod", code=4).err


def test_a_file_adopted_through_a_subfolder_is_no_longer_ours(project, folder, bucket):
    deploy(project.write(to_bucket(bucket / "dags") | {"dags/a.py": dag_file("a"), "dags/sub/b.py": dag_file("b")}))
    deploy(folder("team").write(to_bucket(bucket / "dags/sub") | {"dags/b.py": dag_file("b", "theirs")}), "--adopt")
    deploy(project.write({"dags/sub/b.py": None}))
    assert "theirs" in live_files(bucket)["sub/b.py"]


@pytest.mark.parametrize("content", ['{"format": 2, "files": []}', "{"])
def test_another_teams_unreadable_record_stops_nothing(project, folder, bucket, content):
    folder("bucket").write({"dagship/team/dev/record.json": content})
    deploy(project.write(to_bucket(bucket / "dags") | {"dags/a.py": dag_file("a"), "dags/b.py": dag_file("b")}))
    deploy(project.write({"dags/b.py": None}))
    assert set(live_files(bucket)) == {"a.py"}


def test_a_namesakes_later_format_stops_only_the_namesake(repo, finance, marketing, bucket):
    commit_departments(repo)
    deploy(finance)
    edit_json(bucket / "dagship/airflow/dev/record.json", format=2)
    deploy(marketing)
    assert "Upgrade dagship" in deploy(finance, code=4).err
