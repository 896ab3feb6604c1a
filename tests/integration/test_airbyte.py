import json
import os

import pytest

from tests.rig import tools
from tests.rig.airbyte import DESTINATION, SOURCE, WORKSPACE
from tests.rig.samples import airbyte_files
from tests.rig.server import Reply

OTHER = "00000000-0000-4000-8000-000000000009"


@pytest.fixture(params=["public", "configuration"])
def server(request, airbyte):
    airbyte.has_public_api = request.param == "public"
    return airbyte


@pytest.fixture
def edit(project, airbyte, tmp_path):
    """Writes the sample with each `old: new` replaced."""

    def edit(changes=None, to=project):
        files = airbyte_files(airbyte.url) | {
            "config/dev/airflow.yml": f"dags_path: {tmp_path}/bucket/dags\nproject_name: shop"
        }
        for old, new in (changes or {}).items():
            assert old in files["config/base/airbyte.yml"]
            files["config/base/airbyte.yml"] = files["config/base/airbyte.yml"].replace(old, new)
        return to.write(files)

    return edit


def upsert(project, *arguments, code=0):
    return project.run("connections", "--env", "dev", *arguments, code=code)


def streams(connection):
    return {stream["stream"]["name"]: stream["config"] for stream in connection["syncCatalog"]["streams"]}


def test_the_returned_id_reaches_the_task_and_a_second_run_writes_nothing(edit, server, folder):
    upsert(project := edit())
    project.run("dags", "--env", "dev")
    live = server.only
    assert repr(live["connectionId"]) in (project / "build/dev/dags/shop.py").read_text()
    assert (live["name"], live["namespaceDefinition"], live["namespaceFormat"]) == (
        "orders",
        "customformat",
        "ingestion_pg",
    )
    assert streams(live)["raw_orders"]["destinationSyncMode"] == "append"
    assert "1 unchanged" in upsert(edit(to=folder("fresh"))).out
    assert len(server.writes) == 1


def test_a_connection_is_found_by_name_past_the_first_page(edit, server):
    for number in range(230):
        server.add(name=f"other {number}")
    ours = server.add(name="orders")
    assert ours["connectionId"] in upsert(edit()).out
    assert len(server.connections) == 231 and len(server.requests) < 20


def test_a_rename_and_a_namespace_edit_update_in_place(edit, server, folder):
    upsert(edit())
    upsert(edit({"name: orders": "name: renamed", "ingestion_pg": "landing"}, folder("fresh")))
    assert (server.only["name"], server.only["namespaceFormat"]) == ("renamed", "landing")


def test_what_the_file_does_not_state_survives_an_update(edit, server):
    second = {"streams:\n": "streams:\n                    - stream: {name: raw_users}\n"}
    upsert(edit(second))
    by_hand = {
        "selectedFields": [{"fieldPath": ["id"]}],
        "mappers": [{"type": "hashing", "mapperConfiguration": {"targetField": "id"}}],
        "syncMode": "incremental",
        "destinationSyncMode": "append",
        "cursorField": ["id"],
    }
    streams(server.only)["raw_users"].update(by_hand)
    server.only["prefix"] = "pg_"
    assert "1 unchanged" in upsert(edit(second)).out
    upsert(edit(second | {"destinationSyncMode: append": "destinationSyncMode: overwrite"}))
    assert streams(server.only)["raw_orders"]["destinationSyncMode"] == "overwrite"
    assert by_hand.items() <= streams(server.only)["raw_users"].items() and server.only["prefix"] == "pg_"
    assert not server.jobs and not any("web_backend" in request.path for request in server.requests)


def test_streams_of_one_name_are_told_apart_by_namespace(edit, server):
    both = "streams:\n" + "".join(
        f"                    - stream: {{name: events, namespace: {name}}}\n" for name in ("public", "audit")
    )
    upsert(edit({"streams:\n": both}))
    assert "1 unchanged" in upsert(edit({"streams:\n": both})).out
    assert "could be audit.events, public.events" in upsert(edit({"name: raw_orders": "name: events"}), code=2).err


def test_a_cron_schedule_is_no_change_the_second_time(edit, server):
    cron = {
        "status: active": "scheduleType: cron\n                scheduleData: {cron: {cronExpression: 0 0 4 * * ?, cronTimeZone: UTC}}"
    }
    upsert(edit(cron))
    assert "1 unchanged" in upsert(edit(cron)).out and server.only["scheduleType"] == "cron"


def test_several_matches_are_refused(edit, server):
    server.add(name="orders"), server.add(name="orders")
    assert "matches several connections" in upsert(edit(), code=4).err
    assert not server.writes


def test_a_new_source_needs_replace_and_the_old_connection_stays(edit, server):
    upsert(edit())
    assert "--replace" in upsert(edit({SOURCE: OTHER}), code=4).err
    assert len(server.writes) == 1
    assert "stays in Airbyte" in upsert(edit({SOURCE: OTHER}), "--replace").err
    assert sorted(item["sourceId"] for item in server.connections.values()) == [OTHER, SOURCE]
    assert "1 unchanged" in upsert(edit({SOURCE: OTHER})).out


def test_a_connection_removed_from_the_file_is_reported_and_kept(edit, server):
    edit().run("deploy", "--env", "dev")
    ran = edit({"POSTGRES_BQ_CONNECTION": "SECOND", "name: orders": "name: second"}).run("deploy", "--env", "dev")
    assert "POSTGRES_BQ_CONNECTION is no longer in airbyte.yml" in ran.out
    assert [item["status"] for item in server.connections.values()] == ["active", "active"]


def test_a_create_whose_reply_is_lost_is_looked_up(edit, server):
    server.intercept = lambda request, answer: (answer(), None)[request in server.writes]
    assert upsert(edit()).out.count(server.only["connectionId"]) == 1
    assert len(server.writes) == 1


def test_an_expired_token_is_renewed_and_a_busy_server_is_waited_for(edit, server):
    def intercept(request, answer):
        if len(server.requests) == 5:
            server.tokens.clear()
        return Reply(429, {"message": "slow down"}) if len(server.requests) == 4 else answer()

    server.intercept = intercept
    assert "1 created" in upsert(edit()).out


def test_a_bearer_token_or_no_auth_at_all(edit, server, monkeypatch):
    del os.environ["AIRBYTE_CLIENT_ID"], os.environ["AIRBYTE_CLIENT_SECRET"]
    assert "Set AIRBYTE_CLIENT_ID" in upsert(edit(), code=3).err
    server.tokens.add("a-long-lived-token")
    monkeypatch.setenv("AIRBYTE_TOKEN", "a-long-lived-token")
    upsert(edit())
    monkeypatch.delenv("AIRBYTE_TOKEN")
    server.needs_auth = False
    assert "1 unchanged" in upsert(edit()).out


def test_several_workspaces_need_a_choice(edit, server):
    server.workspaces.append(OTHER)
    assert "Set workspace_id" in upsert(edit(), code=2).err
    assert "1 created" in upsert(edit({"airbyte_url": f"workspace_id: {WORKSPACE}\n            airbyte_url"})).out


@pytest.mark.parametrize(
    ("changes", "code", "said"),
    [
        ({"${POSTGRES_BQ_CONNECTION}": "${POSTGRES_BQ}"}, 2, "airbyte.yml:5: nothing fills ${POSTGRES_BQ}"),
        ({SOURCE: "c3aa49f0"}, 2, "sourceId is not a UUID"),
        (
            {"syncMode: full_refresh": "syncMode: incremental", "Mode: append": "Mode: overwrite"},
            2,
            "no sync mode incremental with overwrite",
        ),
        ({"aliasName: raw_orders": "selected: false"}, 2, "no stream is selected"),
        ({"name: raw_orders": "name: nope"}, 3, "Invalid or ambiguous stream: nope"),
        ({"airbyte_url: http": "x-url: http"}, 4, "placeholder ids"),
    ],
)
def test_a_mistake_changes_nothing(edit, airbyte, tmp_path, changes, code, said):
    assert said in edit(changes).run("deploy", "--env", "dev", code=code).err
    assert not airbyte.connections and not (tmp_path / "bucket/dags").exists()


def test_two_environments_may_not_pull_one_connection_two_ways(edit, airbyte):
    project = edit().write(
        {"config/prod/airbyte.yml": "connections: {POSTGRES_BQ_CONNECTION: {namespaceFormat: prod}}"}
    )
    assert "dev and prod resolve POSTGRES_BQ_CONNECTION to one connection" in upsert(project, code=2).err
    assert not airbyte.requests


def test_a_plan_names_each_field_and_without_credentials_uses_the_record(edit, airbyte):
    edit().run("deploy", "--env", "dev")
    project = edit({"ingestion_pg": "landing"})
    change = [{"field": "namespaceFormat", "before": "ingestion_pg", "after": "landing"}]
    for compared_with in ("airbyte", "record"):
        project.run("plan", "--env", "dev")
        plan = project.json("plan.json", "dev")
        assert (plan["connections"][0]["fields"], plan["connections_compared_with"], plan["files"]["change"]) == (
            change,
            compared_with,
            [],
        )
        for name in ("AIRBYTE_CLIENT_ID", "AIRBYTE_CLIENT_SECRET"):
            os.environ.pop(name, None)
    assert len(airbyte.writes) == 1


OFFICIAL = """
import json, sys
from airbyte_api import AirbyteAPI, api, models
url, client_id, secret, source, destination = sys.argv[1:]
login = models.SchemeClientCredentials(client_id=client_id, client_secret=secret, token_url="v1/applications/token")
client = AirbyteAPI(server_url=url, security=models.Security(client_credentials=login))
streams = models.StreamConfigurations(streams=[models.StreamConfiguration(name="raw_orders", sync_mode="full_refresh_append")])
request = models.ConnectionCreateRequest(
    name="orders", source_id=source, destination_id=destination, namespace_definition="custom_format",
    namespace_format="ingestion_pg", status="active", configurations=streams.model_dump(),
)
made = client.connections.create_connection(request=request).connection_response
patch = api.PatchConnectionRequest(connection_id=made.connection_id, connection_patch_request=models.ConnectionPatchRequest(name="theirs"))
client.connections.patch_connection(request=patch)
listed = client.connections.list_connections(request=api.ListConnectionsRequest()).connections_response.data
spaces = client.workspaces.list_workspaces(request=api.ListWorkspacesRequest()).workspaces_response.data
print(json.dumps([[item.name for item in listed], [space.workspace_id for space in spaces]]))
"""


def test_the_official_client_reads_the_fake_and_sends_what_dagship_sends(edit, airbyte, airflow3):
    upsert(edit())
    done = tools.run(
        airflow3.python,
        "-c",
        OFFICIAL,
        f"{airbyte.url}/api/public/v1/",
        airbyte.client_id,
        airbyte.client_secret,
        SOURCE,
        DESTINATION,
    )
    assert json.loads(done.stdout) == [["orders", "theirs"], [WORKSPACE]]
    ours, theirs = (request.json for request in airbyte.writes[:2])
    assert ours == {key: theirs[key] for key in ours}
