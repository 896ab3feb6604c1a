"""A lock by conditional write. It expires unless renewed, so a killed deploy blocks the next only briefly."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from dagship import log
from dagship.delivery.stores.base import Conflict, Store
from dagship.errors import DagshipError, Refused, ServiceFailed

_LEASE_SECONDS = 20
_LONGEST_WAIT_SECONDS = 600


class _Lease:
    def __init__(self, store: Store, name: str) -> None:
        self.store = store
        self.name = name
        self.seconds = float(os.environ.get("DAGSHIP_LOCK_SECONDS") or _LEASE_SECONDS)
        self.holder = os.urandom(8).hex()
        self.version: str | None = None
        self.good_until = 0.0
        self.released = threading.Event()

    def write(self) -> None:
        """Take or extend the lease. It counts from before the request, so it runs out here before it does for others."""
        started = time.monotonic()
        body = {"holder": self.holder, "expires": time.time() + self.seconds}
        self.version = self.store.write(self.name, json.dumps(body).encode(), self.version)
        self.good_until = started + self.seconds

    def acquire(self) -> None:
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        has_waited = False
        while time.monotonic() < deadline:
            lock_file = self.store.read(self.name)
            seconds_left = _expiry(lock_file.data) - time.time() if lock_file else 0
            if seconds_left <= 0:
                self.version = lock_file.version if lock_file else None
                # A conflict means that another deploy took the lock first.
                with suppress(Conflict):
                    self.write()
                    return
            elif not has_waited:
                has_waited = True
                log.say("Waiting for another deploy to end, or for its lock to expire")
            time.sleep(min(max(seconds_left, 0.05), 1))
        raise Refused(f"another deploy holds {self.store.url}/{self.name}", fix="Run this again when it has ended.")

    def renew(self) -> None:
        """Extend the lease until it is released or taken over. A failed request is tried again at the next turn."""
        while not self.released.wait(self.seconds / 4):
            try:
                self.write()
            except Conflict:
                self.good_until = 0
                return
            except ServiceFailed:
                continue

    def require(self) -> None:
        if time.monotonic() > self.good_until:
            raise ServiceFailed("the deploy's lock ran out before it could be renewed", fix="Run this again.")


def _expiry(data: bytes) -> float:
    """When a lock file expires, in Unix seconds. One that cannot be read counts as expired."""
    try:
        return float(json.loads(data)["expires"])
    except (ValueError, KeyError, TypeError):
        return 0


@contextmanager
def held(store: Store, name: str) -> Iterator[Callable[[], None]]:
    """Hold the lock. This yields a function to call before each write, which raises if the lock is lost."""
    lease = _Lease(store, name)
    lease.acquire()
    renewing = threading.Thread(target=lease.renew, daemon=True)
    renewing.start()
    try:
        yield lease.require
    finally:
        lease.released.set()
        renewing.join()
        # If this fails, the lock expires by itself.
        with suppress(DagshipError):
            store.delete(name, lease.version or "")
