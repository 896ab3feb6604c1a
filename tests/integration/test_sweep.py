"""Which reviews `dagship sweep` takes to have ended."""

from dagship.project import Project
from tests.rig import tools
from tests.rig.forge import JOB_TOKEN, Notes
from tests.rig.samples import PLAIN_DBT
from tests.rig.server import Reply, Server


def test_only_reviews_that_are_proved_to_have_ended_are_dropped(project, dbt, postgres, tmp_path, monkeypatch):
    project.write(PLAIN_DBT | postgres.config() | {"config/dev/airflow.yml": f"dags_path: {tmp_path}/dags"})
    cancelled, deployed = project.commit()[:8], project.commit()[:8]
    project.run("deploy", "--env", "dev")
    running = project.commit()[:8]
    ids = [cancelled, deployed, running, "5", "7", "1234", "ann"]
    names = {review: Project.open(project.root, "dev").review(review).name for review in ids}
    postgres.sql("; ".join(f"create schema {name}" for name in names.values()))

    def left():
        schemas = postgres.sql("select nspname from pg_namespace")
        return [review for review in ids if names[review] in schemas]

    with Notes() as forge:
        forge.closed.add("5")
        job = {"GITLAB_CI": "true", "CI_API_V4_URL": f"{forge.url}/api/v4", "CI_PROJECT_ID": "1"}
        for name, value in (job | {"CI_JOB_TOKEN": JOB_TOKEN}).items():
            monkeypatch.setenv(name, value)
        forge.intercept = lambda request, answer: Reply(401, {"message": "Unauthorized"})
        assert "the review 5 stays" in project.run("sweep", "--env", "dev").err
        assert left() == [deployed, running, "5", "7", "1234", "ann"]
        forge.intercept = lambda request, answer: answer()
        project.run("sweep", "--env", "dev")
    assert left() == [deployed, running, "7", "1234", "ann"]


def test_dataforms_datasets_are_swept_too(project, monkeypatch):
    tools.program("npm")
    settings = "dataformCoreVersion: 3.0.62\ndefaultProject: p\ndefaultLocation: EU\ndefaultDataset: d"
    project.write({"workflow_settings.yaml": settings, "definitions/a.sqlx": "config {type: 'table'}\nselect 1"})
    project.write({"config/dev/dataform.yml": ""})
    closed, still_open = (f"d_{Project.open(project.root, 'dev').review(number).name}" for number in "57")
    listing = {"datasets": [{"datasetReference": {"datasetId": name}} for name in ("d", closed, still_open)]}
    with Server(lambda request: Reply(200, listing)) as bigquery, Notes() as forge:
        forge.closed.add("5")
        for name, value in (forge.variables("github") | {"BIGQUERY_EMULATOR_HOST": bigquery.url}).items():
            monkeypatch.setenv(name, value)
        project.run("sweep", "--env", "dev")
    assert [request.path for request in bigquery.writes] == [f"/bigquery/v2/projects/p/datasets/{closed}"]
