"""Creating a connection once, through an API that has no idempotency key.

A create that gets no answer can land minutes later. So a connection starts as a draft: it is inactive, and its name says
that dagship made it. Only an update, which is safe to repeat, gives it its name and starts it. However late a create
lands, it never syncs.
"""

import json
import time
from collections.abc import Callable, Iterable

from dagship import files, http, log
from dagship.delivery.airbyte.api import Api
from dagship.delivery.airbyte.meaning import Json
from dagship.delivery.airbyte.wanted import Wanted, identity
from dagship.delivery.stores.base import Store
from dagship.errors import ServiceFailed

# How many seconds an unanswered create is awaited. One that lands later only leaves a draft that nothing uses.
_PATIENCE = 30
_LONGEST_PAUSE_SECONDS = 4
_MOST_UNANSWERED = 2


def draft_identity(wanted: Wanted) -> tuple[str, str, str]:
    name, source, destination = wanted.identity
    # A name has at most 256 characters. The hash tells long names apart.
    return f"{name[:200]} (dagship draft {files.sha256(name.encode())[:8]})", source, destination


def oldest_first(drafts: list[Json]) -> list[Json]:
    """Every run picks the same draft, even if a newer one has landed meanwhile."""
    return sorted(drafts, key=lambda draft: (draft.get("createdAt", 0), draft["connectionId"]))


def _note_name(folder: str, wanted: Wanted) -> str:
    return f"{folder}/{files.sha256(json.dumps(wanted.identity).encode())[:16]}.json"


def remove_notes(store: Store, folder: str, existing: Iterable[Wanted]) -> None:
    """Delete the notes of connections that exist, whichever run left them, since nobody has to wait for those."""
    names = {_note_name(folder, wanted) for wanted in existing}
    for name, listed in store.listing(f"{folder}/").items():
        if name in names:
            store.delete(name, listed.version)


class Creation:
    """The attempts to create one draft.

    Before each request a note is written to `store`. It outlives this process, and tells the next run until when the
    create may still land.
    """

    def __init__(self, api: Api, wanted: Wanted, store: Store, folder: str, live: Callable[[], list[Json]]) -> None:
        self._api = api
        self._wanted = wanted
        self._store = store
        self._live = live
        self._identity = draft_identity(wanted)
        self._note_name = _note_name(folder, wanted)
        note = store.read(self._note_name)
        self._note_version = note.version if note else None
        self._may_land_until = float(json.loads(note.data)["may_land_until"]) if note else 0.0
        # Once any create has been sent, its draft is looked for before another is sent.
        self._must_look = note is not None
        self._unanswered = 0

    def draft(self, request: Json, require_lock: Callable[[], None]) -> Json:
        """The draft that an earlier create made, or else a new one."""
        body = request | {"name": self._identity[0], "status": "inactive"}
        return http.retrying(lambda: self._attempt(body, require_lock), first_wait=1)

    def _expect_a_draft(self) -> None:
        deadline = time.time() + _PATIENCE
        note = json.dumps({"may_land_until": deadline}).encode()
        self._note_version = self._store.write(self._note_name, note, self._note_version)
        self._may_land_until = deadline
        self._must_look = True

    def _forget(self) -> None:
        if self._note_version:
            self._store.delete(self._note_name, self._note_version)
        self._note_version = None
        self._may_land_until = 0.0

    def _attempt(self, body: Json, require_lock: Callable[[], None]) -> Json:
        if self._must_look and (draft := self._wait()):
            return draft
        if self._unanswered == _MOST_UNANSWERED:
            raise ServiceFailed(
                f"Airbyte did not answer {_MOST_UNANSWERED} requests to create {self._wanted.key}",
                fix="Check the server and the source's schema discovery, then run this again.",
            )
        require_lock()
        self._expect_a_draft()
        try:
            return self._api.create(body)
        except http.Unanswered:
            self._unanswered += 1
            # The wait counts from now, since the request itself may have taken minutes.
            self._expect_a_draft()
            raise
        except ServiceFailed:
            # The server is not at work on this request, so no later run has to wait for it.
            self._forget()
            raise

    def _wait(self) -> Json | None:
        """Look for the draft until it appears or can no longer be expected. The last look comes after the deadline."""
        pause = 0.5
        has_waited = False
        while True:
            seconds_left = self._may_land_until - time.time()
            drafts = [connection for connection in self._live() if identity(connection) == self._identity]
            if drafts:
                return oldest_first(drafts)[0]
            if seconds_left <= 0:
                return None
            if not has_waited:
                has_waited = True
                log.say(f"Waiting up to {seconds_left:.0f} s for an unanswered request to create {self._wanted.key}")
            time.sleep(min(pause, seconds_left))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
