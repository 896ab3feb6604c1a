"""A strict fake of Airbyte's public and Configuration APIs, written from their OpenAPI files.

It has the real server's traps: names are not unique, `next` is set on the last page, streams come back in any order,
and a patch with streams replaces the whole catalog.
"""

import copy
import uuid
from urllib.parse import parse_qsl

from tests.rig.server import Refusal, Reply, Server

WORKSPACE = "11111111-1111-4111-8111-111111111111"
SOURCE = "c3aa49f0-90dd-4c8e-9641-505a2f6cb65c"
DESTINATION = "3f47dbf1-11f3-41b0-945f-9463c82f711b"
PUBLIC = "/api/public/v1"

_MODES = {
    "full_refresh_overwrite": ("full_refresh", "overwrite"),
    "full_refresh_overwrite_deduped": ("full_refresh", "overwrite_dedup"),
    "full_refresh_append": ("full_refresh", "append"),
    "incremental_append": ("incremental", "append"),
    "incremental_deduped_history": ("incremental", "append_dedup"),
}
PATCH_FIELDS = set(
    "name configurations schedule dataResidency namespaceDefinition namespaceFormat prefix nonBreakingSchemaUpdatesBehavior status tags".split()
)
STREAM_FIELDS = set(
    "name namespace syncMode cursorField primaryKey includeFiles destinationObjectName selectedFields mappers".split()
)
CONFIGURATION_FIELDS = set(
    """name namespaceDefinition namespaceFormat prefix operationIds syncCatalog scheduleType scheduleData status
    resourceRequirements sourceCatalogId destinationCatalogId dataplaneGroupId notifySchemaChanges
    notifySchemaChangesByEmail nonBreakingChangesPreference backfillPreference tags onDemandEnabled""".split()
)
STREAM_CONFIG_FIELDS = set(
    """syncMode cursorField destinationSyncMode namespace primaryKey aliasName selected suggested destinationObjectName
    includeFiles fieldSelectionEnabled selectedFields hashedFields mappers minimumGenerationId generationId syncId""".split()
)
_KEPT = ("cursorField", "primaryKey", "selectedFields", "mappers")
_ACTORS = {"sourceId", "destinationId"}


def _need(condition, message, status=400):
    if not condition:
        raise Refusal(
            status,
            {
                "status": status,
                "type": "about:blank",
                "title": "refused",
                "data": {"message": message},
                "message": message,
            },
        )


def _fields(body, allowed, required=frozenset(), status=400):
    _need(not body.keys() - allowed, f"unknown fields {sorted(body.keys() - allowed)}", status)
    _need(not set(required) - body.keys(), f"missing fields {sorted(set(required) - body.keys())}", status)


class Airbyte(Server):
    client_id = "the-client"
    client_secret = "airbyte-client-s3cret"

    def __init__(self):
        super().__init__()
        self.has_public_api = True
        self.needs_auth = True
        self.tokens = set()
        self.workspaces = [WORKSPACE]
        self.streams = [("public", name) for name in ("raw_orders", "raw_users", "rides", "events")] + [
            ("audit", "events")
        ]
        # In the Configuration API's shape, by id.
        self.connections = {}
        self.jobs = []

    @property
    def writes(self):
        return [
            request
            for request in self.requests
            if request.method == "PATCH"
            or (request.method == "POST" and request.path.endswith(("/connections", "/create", "/update")))
        ]

    @property
    def only(self):
        (connection,) = self.connections.values()
        return connection

    def add(self, **fields):
        defaults = {
            "name": "unnamed",
            "sourceId": SOURCE,
            "destinationId": DESTINATION,
            "status": "active",
            "workspaceId": WORKSPACE,
        }
        defaults |= {
            "namespaceDefinition": "source",
            "prefix": "",
            "scheduleType": "manual",
            "syncCatalog": {"streams": []},
            "breakingChange": False,
        }
        connection = defaults | fields | {"connectionId": str(uuid.uuid4())}
        self.connections[connection["connectionId"]] = connection
        return connection

    def answer(self, request):
        is_public = request.path.startswith(PUBLIC)
        _need(self.has_public_api or not is_public, "Page not found", 404)
        route = request.path.removeprefix(PUBLIC if is_public else "/api/v1")
        if route == "/applications/token":
            given = request.json if request.body.startswith(b"{") else dict(parse_qsl(request.body.decode()))
            _need(
                (given.get("client_id"), given.get("client_secret")) == (self.client_id, self.client_secret),
                "Invalid client",
                401,
            )
            self.tokens.add(token := uuid.uuid4().hex)
            return Reply(
                200, {"access_token": token} | ({"token_type": "Bearer", "expires_in": 900} if is_public else {})
            )
        _need(
            not self.needs_auth or request.headers.get("Authorization", "").removeprefix("Bearer ") in self.tokens,
            "Unauthorized",
            401,
        )
        _need(is_public or request.method == "POST", "Method not allowed", 405)
        return Reply(
            200, copy.deepcopy(self._public(request, route) if is_public else self._configuration(route, request.json))
        )

    def _public(self, request, route):
        body = request.json
        match request.method, route.strip("/").split("/"):
            case "GET", ["workspaces"]:
                return self._page(
                    request,
                    [
                        {"workspaceId": key, "name": "Data", "dataResidency": "auto", "notifications": {}}
                        for key in self.workspaces
                    ],
                )
            case "GET", ["connections"]:
                wanted = (
                    request.query.get("workspaceIds", "").split(",")
                    if "workspaceIds" in request.query
                    else self.workspaces
                )
                return self._page(
                    request, [self._as_public(item) for item in self._listed() if item["workspaceId"] in wanted]
                )
            case "GET", ["connections", key]:
                return self._as_public(self._find(key))
            case "POST", ["connections"]:
                _fields(body, PATCH_FIELDS | _ACTORS, _ACTORS)
                everything = [{"namespace": namespace, "name": name} for namespace, name in self.streams]
                defaults = self._from_public(
                    {"namespaceDefinition": "destination", "configurations": {"streams": everything}}
                )
                return self._as_public(self.add(**defaults | self._from_public(body)))
            case "PATCH", ["connections", key]:
                _fields(body, PATCH_FIELDS)
                _need(self._find(key)["status"] != "locked", "The connection is locked", 409)
                self._find(key).update(self._from_public(body))
                return self._as_public(self._find(key))
            case "POST", ["jobs"]:
                self._find(body["connectionId"])
                self.jobs.append(
                    body | {"jobId": len(self.jobs) + 1, "status": "running", "startTime": "2026-01-01T00:00:00Z"}
                )
                return self.jobs[-1]
            case "GET", ["jobs", number]:
                self.jobs[int(number) - 1]["status"] = "succeeded"
                return self.jobs[int(number) - 1]
        return _need(False, "Page not found", 404)

    def _listed(self):
        found = copy.deepcopy([item for item in self.connections.values() if item["status"] != "deprecated"])
        for item in found:
            item["syncCatalog"]["streams"].reverse()
        return found

    def _find(self, key):
        _need(key in self.connections, "No such connection", 404)
        return self.connections[key]

    def _page(self, request, items):
        limit, offset = int(request.query.get("limit", 20)), int(request.query.get("offset", 0))
        _need(1 <= limit <= 100, "limit is out of range")
        data = items[offset : offset + limit]
        return {
            "data": data,
            "previous": "",
            "next": f"http://airbyte.invalid{request.path}?offset={offset + limit}" if data else "",
        }

    def _from_public(self, body):
        found = {
            key: body[key] for key in ("name", "namespaceFormat", "prefix", "status", "tags", *_ACTORS) if key in body
        }
        if "namespaceDefinition" in body:
            _need(body["namespaceDefinition"] in ("source", "destination", "custom_format"), "bad namespaceDefinition")
            found["namespaceDefinition"] = body["namespaceDefinition"].replace("_", "")
        if "nonBreakingSchemaUpdatesBehavior" in body:
            found["nonBreakingChangesPreference"] = body["nonBreakingSchemaUpdatesBehavior"].removesuffix("_connection")
        if schedule := body.get("schedule"):
            _need(schedule["scheduleType"] in ("manual", "cron"), "bad scheduleType")
            cron = (
                {"cron": {"cronExpression": schedule["cronExpression"], "cronTimeZone": "UTC"}}
                if "cronExpression" in schedule
                else None
            )
            found |= {"scheduleType": schedule["scheduleType"], "scheduleData": cron}
        if streams := body.get("configurations", {}).get("streams"):
            found["syncCatalog"] = {"streams": [self._stream(stream) for stream in streams]}
        return found

    def _stream(self, given):
        _fields(given, STREAM_FIELDS, {"name"})
        known = [
            pair for pair in self.streams if pair[1] == given["name"] and given.get("namespace", pair[0]) == pair[0]
        ]
        _need(len(known) == 1, f"Invalid or ambiguous stream: {given['name']}")
        _need((mode := given.get("syncMode", "full_refresh_overwrite")) in _MODES, "bad syncMode")
        config = dict(zip(("syncMode", "destinationSyncMode"), _MODES[mode], strict=True)) | {
            key: given.get(key, []) for key in _KEPT
        }
        return {
            "stream": {"namespace": known[0][0], "name": known[0][1], "jsonSchema": {}},
            "config": config | {"selected": True},
        }

    def _as_public(self, item):
        modes = {pair: name for name, pair in _MODES.items()}
        streams = [
            {key: stream["stream"][key] for key in ("name", "namespace") if key in stream["stream"]}
            | {"syncMode": modes[stream["config"]["syncMode"], stream["config"]["destinationSyncMode"]]}
            | {key: stream["config"].get(key, []) for key in _KEPT}
            for stream in item["syncCatalog"]["streams"]
        ]
        cron = (item.get("scheduleData") or {}).get("cron")
        preference = item.get("nonBreakingChangesPreference", "ignore")
        return {
            key: item[key]
            for key in ("connectionId", "name", "workspaceId", "status", "prefix", "namespaceFormat", *_ACTORS)
            if key in item
        } | {
            "schedule": {"scheduleType": item["scheduleType"]}
            | ({"cronExpression": "{cronExpression} {cronTimeZone}".format(**cron)} if cron else {}),
            "namespaceDefinition": item["namespaceDefinition"].replace("customformat", "custom_format"),
            "nonBreakingSchemaUpdatesBehavior": "disable_connection" if preference == "disable" else preference,
            "configurations": {"streams": streams},
            "createdAt": 1_700_000_000,
            "tags": item.get("tags", []),
        }

    def _configuration(self, route, body):
        match route:
            case "/workspaces/list":
                return {"workspaces": [{"workspaceId": key, "name": "Data"} for key in self.workspaces]}
            case "/connections/list":
                _fields(body, {"workspaceId"}, {"workspaceId"}, 422)
                return {"connections": [item for item in self._listed() if item["workspaceId"] == body["workspaceId"]]}
            case "/sources/discover_schema":
                streams = [
                    {"stream": {"namespace": pair[0], "name": pair[1], "jsonSchema": {"type": "object"}}}
                    for pair in self.streams
                ]
                return {"catalog": {"streams": streams}, "jobInfo": {"succeeded": True}}
            case "/connections/create":
                _fields(body, CONFIGURATION_FIELDS | _ACTORS | {"schedule"}, _ACTORS | {"status"}, 422)
                return self.add(**self._stored(body))
            case "/connections/update":
                _fields(body, CONFIGURATION_FIELDS | {"connectionId"}, {"connectionId"}, 422)
                self._find(body["connectionId"]).update(self._stored(body))
                return self._find(body["connectionId"])
        return _need(False, "Page not found", 404)

    def _stored(self, body):
        if "syncCatalog" not in body:
            return body
        for stream in body["syncCatalog"]["streams"]:
            _need({"name", "jsonSchema"} <= stream["stream"].keys(), "a stream needs name and jsonSchema", 422)
            _fields(stream["config"], STREAM_CONFIG_FIELDS, {"syncMode", "destinationSyncMode"}, 422)
            stream["config"].pop("aliasName", None)
        return body | {
            "syncCatalog": {
                "streams": [stream for stream in body["syncCatalog"]["streams"] if stream["config"].get("selected")]
            }
        }
