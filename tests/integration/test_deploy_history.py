"""What reaches an environment is committed, and builds on what is live."""

import shutil

import pytest

from dagship.project import Project, uncommitted
from tests.rig.releases import clone, deploy, live_files, rollback, status, to_bucket
from tests.rig.samples import PLAIN_DBT, airbyte_files, dag_file


@pytest.fixture
def bucket(tmp_path):
    return tmp_path / "bucket"


@pytest.fixture
def project(project, bucket):
    config = to_bucket(bucket / "dags", "dev", "prod") | {"config/base/airflow.yml": "project_name: shop"}
    project.write(config | {"dags/a.py": dag_file("a")}).commit()
    return project


@pytest.fixture
def hotfix(project):
    """main has deployed b.py. The checkout is on a branch that was cut before, and changes a.py."""
    deploy(project)
    project.git("branch", "hotfix")
    project.write({"dags/b.py": dag_file("b")}).commit(), deploy(project)
    project.git("checkout", "--quiet", "hotfix")
    project.write({"dags/a.py": dag_file("a", "fixed")}).commit()
    return project


def test_a_branch_without_the_live_commit_needs_the_override_and_so_does_main_until_it_merges(hotfix, bucket):
    assert "lacks the live commit" in deploy(hotfix, code=4).err and "b.py" in live_files(bucket)
    deploy(hotfix, "--allow-older")
    hotfix.git("checkout", "--quiet", "main")
    assert "lacks the live commit" in deploy(hotfix, code=4).err
    hotfix.git("merge", "--quiet", "--no-edit", "hotfix")
    deploy(hotfix)
    assert "fixed" in live_files(bucket)["a.py"] and "b.py" in live_files(bucket)


def test_after_a_rollback_it_is_the_restored_commit_that_counts(hotfix):
    rollback(hotfix)
    assert "release 3" in deploy(hotfix).out
    rollback(hotfix, "--to", "2")
    assert "lacks the live commit" in deploy(hotfix, code=4).err
    hotfix.git("checkout", "--quiet", "main")
    assert "release 4" in deploy(hotfix.write({"dags/c.py": dag_file("c")})).out


def test_a_merge_request_that_is_behind_is_told_so_and_not_refused(hotfix, monkeypatch):
    monkeypatch.setenv("CI_MERGE_REQUEST_IID", "5")
    assert "This branch lacks the live commit" in hotfix.run("plan", "--env", "dev").out
    assert hotfix.json("plan.json", "dev")["refusals"] == []


def test_rewritten_history_needs_the_override_once(project):
    project.commit(), deploy(project)
    project.git("commit", "--quiet", "--amend", "--allow-empty", "--message=reworded")
    deploy(project, code=4), deploy(project, "--allow-older")
    project.write({"dags/b.py": dag_file("b")}).commit()
    assert "release 2" in deploy(project).out


def test_a_shallow_clone_deploys_only_where_it_can_prove_its_ancestry(project, folder):
    project.git("remote", "add", "origin", "git@git.example:a/shop")
    deploy(project)
    project.write({"dags/a.py": dag_file("a", "child")}).commit()
    deploy(clone(project, folder("child"), "--depth=1", remote="git@git.example:a/shop"))
    project.commit(), project.write({"dags/a.py": dag_file("a", "later")}).commit()
    shallow = clone(project, folder("later"), "--depth=1", remote="git@git.example:a/shop")
    assert "this clone is shallow" in deploy(shallow, code=4).err
    shallow.git("fetch", "--quiet", "--unshallow", project.root.as_uri())
    assert "release 3" in deploy(shallow).out


def test_a_copy_without_git_cannot_prove_anything(project):
    deploy(project)
    shutil.rmtree(project / ".git")
    assert "git finds no commit" in deploy(project.write({"dags/b.py": dag_file("b")}), code=4).err


def test_uncommitted_changes_do_not_reach_production_unless_allowed(project, bucket):
    project.write({"dags/a.py": dag_file("a", "draft")})
    assert "not committed: dags/a.py" in deploy(project, env="prod", code=4).err and not bucket.exists()
    deploy(project, "--allow-dirty", env="prod")
    assert "dirty" in status(project, "prod")


def test_dev_takes_uncommitted_changes_and_marks_them_until_they_are_committed(project):
    deploy(project.write({"dags/b.py": dag_file("b")}))
    project.commit(), deploy(project)
    marked = {line.split()[0]: "(dirty" in line for line in status(project).splitlines() if "T" in line and ":" in line}
    assert (marked["live"], marked["1"]) == (False, True)


def test_run_builds_uncommitted_changes_only_where_allowed(project, dbt):
    project.write(PLAIN_DBT | {"config/prod/dbt.yml": "target: dev"}).commit()
    project.write({"models/a.sql": "select 2 as id"})
    for env in ("dev", "prod"):
        assert "not committed: models/a.sql" in project.run("run", "--env", env, code=4).err
    assert not (project / "shop.duckdb").exists()
    project.run("run", "--env", "prod", "--allow-dirty")
    project.git("checkout", "--", ".")
    assert (project / "shop.duckdb").exists() and changes(project) == []


def changes(project):
    return uncommitted.changes(Project.open(project.root, "prod"))


def test_what_tools_and_runners_leave_behind_is_not_a_change(project, folder):
    inner = folder(f"{project.root.name}/inner").write(PLAIN_DBT | to_bucket("out", "prod"))
    inner.write({"package-lock.yml": "packages: []", "warehouse.db": b"12345678DUCK", "logs/dbt.log": ""})
    project.commit()
    leftovers = """build/prod/x.sql target/x.sql logs/dbt.log dbt_packages/p/models/x.sql package-lock.yml shop.duckdb
        .user.yml .dagship/source/x.py node_modules/x/x.js dags/__pycache__/a.pyc gha-creds-1.json .cache/uv/x
        config/local/dbt.yml notes.txt ../dags/a.py"""
    inner.write(dict.fromkeys(leftovers.split(), "# left") | {"warehouse.db": b"12345678DUCK and rows"})
    (inner / "models/a.sql").chmod(0o777)
    assert changes(inner) == []


def test_every_input_counts_even_if_git_ignores_it(project):
    package = {"packages.yml": "packages: [{local: lib}]", "lib/dbt_project.yml": "name: lib"}
    project.write(PLAIN_DBT | package | {".gitignore": "scratch*\nlogs"}).commit()
    added = ["config/prod/dbt.yml", "dags/scratch.py", "lib/macros/m.sql", "models/logs/c.sql", "models/scratch.sql"]
    project.write(dict.fromkeys(added, "# new") | {"models/b.sql": None, "staged.txt": "x"}).git("add", "staged.txt")
    assert changes(project) == sorted([*added, "models/b.sql", "staged.txt"])


def test_without_git_nothing_is_uncommitted(folder):
    assert changes(folder("plain").write(PLAIN_DBT | to_bucket("out", "prod"))) == []


@pytest.mark.parametrize("command", [["connections"], ["publish"], ["ci", "--deploy"]])
def test_no_other_command_takes_uncommitted_changes_to_production(project, airbyte, airflow3, monkeypatch, command):
    monkeypatch.setenv("DAGSHIP_AIRFLOW_PYTHON", str(airflow3.python))
    project.write(airbyte_files(airbyte.url) | {"config/prod/publish.yml": "repository: ../packages"}).commit()
    ran = project.write({"dags/a.py": dag_file("a", "edited")}).run(*command, "--env", "prod", code=4)
    assert "not committed: dags/a.py" in ran.err and airbyte.writes == []


def test_a_live_file_is_not_deleted_only_because_git_now_ignores_it(project, bucket):
    deploy(project.write({"dags/made.py": dag_file("made")}))
    project.write({".gitignore": "dags/made.py"})
    assert "dags/made.py: " in deploy(project, code=4).err and "made.py" in live_files(bucket)
    deploy(project.write({"dags/made.py": None}))
    assert "made.py" not in live_files(bucket)


def test_tasks_never_get_a_checkout_that_ends_with_its_job(project, dbt, monkeypatch):
    project.write(PLAIN_DBT)
    monkeypatch.setenv("GITLAB_CI", "true")
    monkeypatch.setenv("CI_DISPOSABLE_ENVIRONMENT", "true")
    assert "this job's checkout" in deploy(project, code=4).err
    deploy(project.write({"config/dev/dbt.yml": "project_dir_path: /data/shop"}))
    assert "The engine's project has changed" in deploy(project.write({"models/a.sql": "select 2 as id"})).out
