"""dagship's end of the guard: it answers what session_guard.py.in asks from inside dbt."""

import json
import socket
from contextlib import suppress
from typing import Any

from dagship.engines.guard import bigquery_api
from dagship.engines.guard.judge import UNKNOWN, Guard, Judge, Refusal, matches
from dagship.engines.guard.stand_ins import StandIns


class Questions:
    def __init__(self, warehouse: str) -> None:
        self._judge = Judge(warehouse)
        self.begin(Guard())

    def begin(self, guard: Guard) -> None:
        """Start on a new command."""
        self._guard = guard
        self._stand_ins: StandIns | None = None
        # Both are kept by the node's id, which is empty for what dbt sends on its own account.
        self.refusals: dict[str, Refusal] = {}
        self.omissions: dict[str, list[str]] = {}

    def serve(self, channel: socket.socket) -> None:
        """Answer until dbt ends."""
        with suppress(OSError), channel, channel.makefile("rw", encoding="utf-8") as lines:
            while (line := lines.readline()).endswith("\n"):
                print(json.dumps(self.answer(json.loads(line))), file=lines, flush=True)

    def answer(self, question: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._answer(question)
        except Refusal as error:
            refusal = error
        except Exception as error:
            refusal = Refusal(f"{UNKNOWN} ({error!r})", question.get("sql", question["kind"]))
        # It is kept here, because dbt or a macro may swallow the error.
        self.refusals.setdefault(question["node"], refusal)
        return {"refused": "may write outside the review"}

    def _answer(self, question: dict[str, Any]) -> dict[str, Any]:
        node = question["node"]
        guard = self._guard
        match question["kind"]:
            case "sql":
                return self._answer_sql(node, question)
            case "hook":
                is_skipped = matches(question["text"], guard.skipped_hooks)
                if is_skipped:
                    self._omit(node, "review_skip_hooks leaves out a hook")
                return {"skip": is_skipped}
            case "authorization":
                # An authorized view is an entry in the access list of the dataset that it reads.
                project = question["target"]["project"]
                dataset = question["target"]["dataset"]
                is_outside = guard.objection(project, dataset) is not None
                if is_outside:
                    self._omit(node, f"its grant_access_to for {project}.{dataset} leads outside the review")
                return {"skip": is_outside}
            case "request":
                bigquery_api.check(question["method"], question["path"], question["body"], guard)
            case "catalog":
                self._judge.learn_catalog(question["columns"], question["rows"])
            case "deferred":
                self._stand_ins = StandIns(self._judge.warehouse, question["tables"])
            case _:
                call = f"{question['label']} {node}"
                if not matches(call, guard.allowed):
                    raise Refusal("runs code that may write anywhere", call)
        return {}

    def _answer_sql(self, node: str, question: dict[str, Any]) -> dict[str, Any]:
        """The answer holds the statement only if the judge has rewritten it."""
        stand_ins = self._stand_ins if node.startswith("operation.") else None
        verdict = self._judge.check(question["sql"], self._guard, question["connection"], stand_ins)
        self._omit(node, *verdict.omissions)
        answer: dict[str, Any] = {"first": verdict.first}
        if verdict.sql != question["sql"]:
            answer["sql"] = verdict.sql
        return answer

    def _omit(self, node: str, *omissions: str) -> None:
        for omission in omissions:
            if omission not in self.omissions.setdefault(node, []):
                self.omissions[node].append(omission)
