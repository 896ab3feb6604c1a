import json
import os
import threading
from unittest import mock
from xml.etree import ElementTree

import google.auth.identity_pool
import pytest
from google.auth.transport.requests import Request

from dagship.engines import changes
from dagship.forge import comment, login
from dagship.forge.reports import Finding, StageRecord
from tests.rig.forge import Notes
from tests.rig.samples import dag_file
from tests.rig.server import Reply, Server

HOSTILE = "`x`` </details>\n/close\n@all <img src=x> ```"


def test_users_text_cannot_act_or_break_out_and_the_size_is_bounded():
    names = [f'model.shop.{HOSTILE}"{number}' for number in range(5000)]
    findings = [Finding(name, "failed", HOSTILE * 50, "models/a.sql", 1, bytes=2**40, dollars=6.25) for name in names]
    reasons = {name: "SQL changed" if index == 0 else f"downstream of {names[0]}" for index, name in enumerate(names)}
    records = [
        StageRecord(stage, "failed", HOSTILE, None, findings, reasons, {names[1]: [names[0]]}, names[1:])
        for stage in ("test", "dry-run")
    ]
    body = comment.render("shop", "dev", "abc", records, "- a line of the plan\n" * 9000)
    assert len(body.encode()) <= 65_536 and "n0 --> n1" in body and "Cost of one run" in body
    assert not any(line.startswith(("/", "@", "<img")) for line in body.splitlines())
    assert [line for line in body.splitlines() if line.startswith("```")] == ["```mermaid", "```"]


def test_nodes_that_are_built_only_for_lying_downstream_are_listed_apart():
    before = {"": {}, "a": {"SQL": "1"}, "b": {}, "c": {}}
    parents = {"a": [], "b": ["a"], "c": ["b"]}
    changed = changes.since({changes.FILE: json.dumps(before).encode()}, before | {"a": {"SQL": "2"}}, parents)
    reasons = changed.reasons | {"c": "it has no live table"}
    record = StageRecord("test", "passed", "", reasons=reasons, downstream=changed.downstream_in(reasons))
    body = comment.render("shop", "dev", None, [record], "")
    listed = "### Changed - a: SQL changed - c: it has no live table ### Downstream: 1 node - b"
    assert listed in " ".join(body.replace("`", "").split())


@pytest.mark.parametrize(
    ("statuses", "verdict", "named"),
    [
        (["passed"], "✅ All checks passed", []),
        (["passed", "unchecked", "skipped"], "⚠️ Nothing failed, with 2 nodes not checked", ["unchecked", "skipped"]),
        (["warned", "unchecked"], "⚠️ Nothing failed, with 1 node not checked and 1 warning", ["warned", "unchecked"]),
    ],
)
def test_all_checks_passed_only_if_every_node_was_checked_and_none_warned(statuses, verdict, named):
    findings = [Finding(f"node_{status}", status, "the reason") for status in statuses]
    body = comment.render("shop", "dev", None, [StageRecord("test", "passed", "", None, findings)], "")
    assert body.splitlines()[1] == f"## {verdict}"
    assert [status for status in statuses if f"- `node_{status}`: `the reason`" in body] == named


@pytest.mark.parametrize("forge", ["gitlab", "github"])
def test_one_comment_is_edited_in_place_and_failures_are_annotated(project, monkeypatch, forge):
    with Notes(others=130) as notes:
        for name, value in notes.variables(forge).items():
            monkeypatch.setenv(name, value)
        failed = project.write({"config/base/k8s.yml": "namspace: x", "dags/a.py": ""}).run("validate", code=2)
        notes.intercept = lambda request, answer: (answer(), None)[request.method == "POST"]
        project.run("report")
        assert "❌ validate failed" in notes.ours and "config/base/k8s.yml:1" in notes.ours
        assert ("::error file=config/base/k8s.yml,line=1::" in failed.out) == (forge == "github")
        assert project.json("reports/validate.quality.json")[0]["location"] == {
            "path": "config/base/k8s.yml",
            "lines": {"begin": 1},
        }
        assert ElementTree.parse(project / "build/local/reports/validate.junit.xml").getroot().get("failures") == "1"
        project.write({"config/base/k8s.yml": None}).run("validate"), project.run("report")
        assert "did not run" in notes.ours and "❌" not in notes.ours


def test_a_comment_that_lands_late_is_not_posted_twice(project, monkeypatch):
    with Notes() as notes:
        for name, value in notes.variables("gitlab").items():
            monkeypatch.setenv(name, value)

        def land_late(request, answer):
            if request.method != "POST":
                return answer()
            threading.Timer(1, answer).start()
            return Reply(504)

        notes.intercept = land_late
        assert "up to date" in project.run("report").out
        assert [request.method for request in notes.writes] == ["POST", "PUT"]


def test_with_a_token_that_cannot_write_the_comment_goes_to_the_summary(project, monkeypatch, tmp_path):
    with Notes() as notes:
        notes.intercept = lambda request, answer: (
            answer() if request.method == "GET" else Reply(403, {"message": "Resource not accessible"})
        )
        for name, value in (notes.variables("github") | {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}).items():
            monkeypatch.setenv(name, value)
        assert "the job's summary" in project.run("report").out
    assert "did not run" in (tmp_path / "summary").read_text()


@pytest.mark.parametrize("forge", ["gitlab", "github"])
def test_the_keyless_login_exchanges_the_forges_token(monkeypatch, forge):
    with Server(
        lambda request: Reply(200, {"value": "id-token", "access_token": "granted", "expires_in": 60})
    ) as server:
        own = (
            {"DAGSHIP_ID_TOKEN": "id-token"}
            if forge == "gitlab"
            else {"ACTIONS_ID_TOKEN_REQUEST_URL": f"{server.url}/id?v=1"}
        )
        provider = "projects/1/locations/global/workloadIdentityPools/ci/providers/forge"
        for name, value in (own | {"DAGSHIP_GOOGLE_PROVIDER": provider}).items():
            monkeypatch.setenv(name, value)
        with login.signed_in(), open(path := os.environ["GOOGLE_APPLICATION_CREDENTIALS"]) as file:
            credentials = google.auth.identity_pool.Credentials.from_info(json.load(file) | {"token_url": server.url})
            credentials.refresh(Request())
    assert credentials.token == "granted" and not os.path.exists(path)
    assert b"subject_token=id-token" in server.writes[0].body and b"providers%2Fforge" in server.writes[0].body


def test_the_plan_says_what_airflow_must_have(project):
    task = """
        operator: airflow.providers.postgres.operators.postgres.PostgresOperator
        postgres_conn_id: warehouse
        pool: heavy
        sql: select {{ var.value.day }}
        """
    assert "Airflow must have these connections (1): warehouse" in project.write({"dags/a/t.yml": task}).run("plan").out
    assert project.json("plan.json")["needs"] == {
        "providers": ["apache-airflow-providers-postgres"],
        "connections": ["warehouse"],
        "variables": ["day"],
        "pools": ["heavy"],
    }


@pytest.mark.parametrize("command", [["ci", "--deploy"], ["job", "deploy"]])
def test_every_command_that_deploys_takes_the_overrides(project, airflow3, tmp_path, monkeypatch, command):
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/mine.py").write_text(dag_file("mine", "by hand"))
    project.write({"dags/mine.py": dag_file("mine"), "config/dev/airflow.yml": f"dags_path: {tmp_path}/dags"})
    arguments = (*command, "--env", "dev", "--python", airflow3.python)
    project.run(*arguments, code=4)
    monkeypatch.setenv("DAGSHIP_VARIABLES", "DAGSHIP_ADOPT=true")
    with mock.patch.dict(os.environ):
        project.run(*arguments)
    assert (tmp_path / "dags/mine.py").read_text() == dag_file("mine")
