"""A merge request whose branch was cut before a colleague's deploy."""

import pytest

from tests.rig import releases
from tests.rig.releases import yaml_dag
from tests.rig.samples import PLAIN_DBT


def cut_then_deploy(project, tmp_path, monkeypatch, *, base, theirs, ours):
    project.write(base | releases.to_bucket(tmp_path / "dags") | {".gitignore": "build\n*.duckdb\n.user.yml"}).commit()
    project.git("branch", "feature")
    project.write(theirs).commit()
    releases.deploy(project)
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    project.git("checkout", "--quiet", "feature")
    commit = project.write(ours).commit()
    request = {"CI_MERGE_REQUEST_IID": "5", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main", "CI_COMMIT_SHA": commit}
    for name, value in request.items():
        monkeypatch.setenv(name, value)
    return commit


def comment(project):
    return (project / "build/dev/reports/comment.md").read_text()


@pytest.fixture
def no_airflow(monkeypatch):
    """`verify` has nothing to do with merges, and takes most of a job's time."""
    from dagship.stages import verify
    from dagship.stages.outcome import skipped

    monkeypatch.setattr(verify, "start_ahead", lambda *_: None)
    monkeypatch.setattr(verify, "run", lambda *_: skipped("left out of this test"))


def test_the_job_judges_it_as_merged_and_puts_the_checkout_back(project, tmp_path, monkeypatch, no_airflow):
    changes = {"base": yaml_dag("old"), "theirs": yaml_dag("theirs"), "ours": yaml_dag("ours")}
    commit = cut_then_deploy(project, tmp_path, monkeypatch, **changes)
    project.run("job", "review", "--env", "dev")
    assert [(dag["id"], dag["action"]) for dag in project.json("plan.json", "dev")["dags"]] == [("ours", "add")]
    assert "judged as merged" in comment(project) and "All checks passed" in comment(project)
    assert project.git("status", "--porcelain", "--branch") == "## feature"
    assert project.git("rev-parse", "HEAD") == commit


@pytest.mark.parametrize("obstacle", ["conflict", "edit", "not on the target branch"])
def test_what_cannot_be_merged_is_left_as_it_is_and_said_to_be_behind(
    project, tmp_path, monkeypatch, no_airflow, obstacle
):
    ours = yaml_dag("old", "ours") if obstacle == "conflict" else yaml_dag("ours")
    cut_then_deploy(project, tmp_path, monkeypatch, base=yaml_dag("old"), theirs=yaml_dag("old", "theirs"), ours=ours)
    if obstacle == "edit":
        project.write(yaml_dag("ours", "unsaved"))
    if obstacle == "not on the target branch":
        project.git("update-ref", "refs/remotes/origin/main", "main~")
    before = project.git("status", "--porcelain", "--branch"), project.git("diff"), project.git("rev-parse", "HEAD")
    project.run("job", "review", "--env", "dev")
    assert "judged as merged" not in comment(project) and "lacks the live commit" in comment(project)
    assert "with a branch that is behind" in comment(project).splitlines()[1]
    after = project.git("status", "--porcelain", "--branch"), project.git("diff"), project.git("rev-parse", "HEAD")
    assert after == before


def test_a_commit_that_changes_only_another_folder_puts_no_branch_behind(folder, tmp_path, monkeypatch):
    repository = folder("repository")
    base = {f"shop/{name}": text for name, text in (yaml_dag("old") | releases.to_bucket(tmp_path / "dags")).items()}
    repository.write(base).commit()
    repository.git("branch", "feature")
    repository.write({"README.md": "Theirs"}).commit()
    shop = folder("repository/shop")
    releases.deploy(shop)
    repository.git("checkout", "--quiet", "feature")
    monkeypatch.setenv("CI_MERGE_REQUEST_IID", "5")
    assert "lacks the live commit" not in shop.write(yaml_dag("ours")).run("plan", "--env", "dev").out


def test_a_review_on_its_own_says_that_the_branch_is_behind(project, dbt, tmp_path, monkeypatch):
    theirs, ours = {"models/a.sql": "select 2 as id"}, {"models/c.sql": "select 3 as id"}
    cut_then_deploy(project, tmp_path, monkeypatch, base=PLAIN_DBT, theirs=theirs, ours=ours)
    assert "this branch is behind" in project.run("test", "--env", "dev", "--review", "5").err
