"""What a dbt command answered. It is read from dbt's structured events, which no console setting changes."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ADAPTER = ("AdapterRegistered",)
ERROR = ("MainEncounteredError", "RunningOperationCaughtError", "RunningOperationUncaughtError")
LISTED = ("ListCmdOut", "PrintEvent")
LOGGED = ("JinjaLogInfo",)
UNMATCHED = ("NoNodesForSelectionCriteria",)
WANTED = (*ADAPTER, *ERROR, *LISTED, *LOGGED, *UNMATCHED)

# An event is its name and its fields.
Event = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Answer:
    code: int
    # This is the end of what the console showed. It tells why a dbt stopped before its first event.
    output: str
    events: list[Event]

    def texts(self, names: tuple[str, ...], field: str) -> list[str]:
        """Return `field` of each event that has one of `names`."""
        return [str(fields[field]) for name, fields in self.events if name in names and field in fields]


def from_log(path: Path) -> list[Event]:
    """Read the wanted events from a log file in dbt's JSON format."""
    if not path.exists():
        return []
    events = []
    for line in path.read_bytes().splitlines():
        # dbt masks secrets in the finished line, which can leave it no longer JSON.
        with suppress(ValueError, KeyError):
            event = json.loads(line)
            if event["info"]["name"] in WANTED:
                events.append((event["info"]["name"], event["data"]))
    return events
