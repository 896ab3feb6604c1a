"""Requests to an Airbyte server, with a token that is renewed when it runs out."""

import os
import re
import time
from collections.abc import Container
from typing import Any

import httpx

from dagship import http, secrets
from dagship.errors import BadInput, ServiceFailed

_ID = "AIRBYTE_CLIENT_ID"
_SECRET = "AIRBYTE_CLIENT_SECRET"
_TOKEN = "AIRBYTE_TOKEN"
# A server without a route answers 404 or 405, or its web app answers with a page.
NO_ROUTE = (404, 405)


def has_credentials() -> bool:
    return any(os.environ.get(name) for name in (_ID, _SECRET, _TOKEN))


def lacks_route(reply: httpx.Response) -> bool:
    return reply.status_code in NO_ROUTE or "html" in reply.headers.get("Content-Type", "")


class Client:
    def __init__(self, url: str) -> None:
        server = re.sub(r"(/api/public/v1|/api/v1|/api|/v1)?/*$", "", url, count=1)
        is_cloud = httpx.URL(server).host in ("api.airbyte.com", "cloud.airbyte.com")
        self.public = "https://api.airbyte.com/v1" if is_cloud else f"{server}/api/public/v1"
        self.configuration = f"{server}/api/v1"
        # Creating a connection can wait for the source's schema to be discovered.
        self.service = http.Service("Airbyte", timeout=300)
        self._login = {
            "client_id": os.environ.get(_ID, "").strip(),
            "client_secret": os.environ.get(_SECRET, "").strip(),
        }
        self._can_renew = all(self._login.values())
        if any(self._login.values()) and not self._can_renew:
            raise BadInput(f"only one of {_ID} and {_SECRET} is set", fix="Set both.")
        # With an id and a secret, the first request fetches a token. Without them, none does.
        self._renew_at = 0.0 if self._can_renew else float("inf")
        if token := os.environ.get(_TOKEN, "").strip():
            self._use(token)

    def once(self, method: str, url: str, *, also: Container[int] = (), **options: Any) -> httpx.Response:
        """Send a request, and send it again only if its token was refused. Statuses in `also` are not failures."""
        if time.monotonic() >= self._renew_at:
            self._renew()
        reply = self.service.once(method, url, also=range(400, 407), **options)
        if reply.status_code == 401 and self._can_renew:
            self._renew()
            reply = self.service.once(method, url, also=range(400, 407), **options)
        if reply.is_success or reply.status_code in also:
            return reply
        if reply.status_code == 401 and not has_credentials():
            raise ServiceFailed("Airbyte asks for credentials", fix=f"Set {_ID} and {_SECRET}, or {_TOKEN}.")
        raise self.service.failure(reply)

    def call(self, method: str, url: str, *, also: Container[int] = (), **options: Any) -> httpx.Response:
        """Like `once`, but with retries, so the request must be safe to repeat."""
        return http.retrying(lambda: self.once(method, url, also=also, **options))

    def json(self, method: str, url: str, **options: Any) -> Any:
        return self.service.json(self.call(method, url, **options))

    def _renew(self) -> None:
        try:
            reply = self.service.once("POST", f"{self.public}/applications/token", also=NO_ROUTE, json=self._login)
            if lacks_route(reply):
                reply = self.service.once("POST", f"{self.configuration}/applications/token", json=self._login)
        except http.Unanswered as error:
            # The request that needed the token was not sent, so nobody has to wait for it.
            raise http.Transient(*error.problems[0]) from None
        granted = self.service.json(reply)
        if "access_token" not in granted:
            raise ServiceFailed("Airbyte answered the login without a token", fix="Check airbyte_url.")
        self._use(granted["access_token"])
        self._renew_at = time.monotonic() + 0.9 * granted.get("expires_in", 180)

    def _use(self, token: str) -> None:
        self.service.client.headers["Authorization"] = f"Bearer {secrets.remember(token)}"
