"""plan.json, and the same plan as lines for a terminal or for Markdown."""

import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import Struct

from dagship.delivery.airbyte.changes import Change
from dagship.delivery.releases.outline import MOST_RUNS, DagChange, Move
from dagship.delivery.releases.survey import FileChanges
from dagship.errors import count, some
from dagship.markdown import code

_MOST_NAMES = 20
_LONGEST_VALUE = 200
_DAG_HEADINGS = {"add": "New DAG", "change": "Changed DAG", "remove": "Removed DAG"}
_CONNECTION_VERBS = {
    "create": "is created",
    "update": "is updated",
    "replace": "is replaced by a new one, which needs --replace; the old one stays",
    "left": "is no longer in airbyte.yml, and stays in Airbyte",
}

# Text that comes from users goes through such a function, so that Markdown can show it as code.
_Quote = Callable[[str], str]


class ImageChange(Struct, frozen=True):
    before: str | None
    after: str | None
    is_pinned: bool


class Plan(Struct, frozen=True, kw_only=True):
    project: str
    env: str
    dags_path: str
    live_release: int | None
    has_changes: bool
    dags: list[DagChange]
    moves: list[Move]
    image: ImageChange
    connections: list[Change]
    # This is "airbyte", or "record" where there were no credentials to ask Airbyte.
    connections_compared_with: str
    files: FileChanges
    # Whether the dbt or Dataform project differs from the live release's, which the DAG files need not show.
    engine_changed: bool = False
    # What the DAGs need of the Airflow that runs them: providers, connections, variables and pools.
    needs: dict[str, list[str]] = {}
    publications: list[str] = []
    refusals: list[str] = []
    # Whether the live release's archive is missing or damaged, and is written again.
    repairs_archive: bool = False
    # The live commit, where a merge request's branch does not have it.
    missing_commit: str | None = None


class _Line(NamedTuple):
    text: str
    depth: int = 0

    @property
    def indent(self) -> str:
        return "  " * self.depth


def as_text(plan: Plan) -> str:
    lines = [f"  {line.indent}{line.text}" for line in _lines(plan, str)]
    return "\n".join([_title(plan, str), *lines])


def as_markdown(plan: Plan) -> str:
    items = [f"{line.indent}- {line.text}" for line in _lines(plan, code)]
    return "\n".join([f"### {_title(plan, code)}", "", *items, ""])


def _title(plan: Plan, quote: _Quote) -> str:
    against = f"release {plan.live_release}" if plan.live_release else "no release yet"
    return f"Plan for {quote(plan.env)}, against {against} in {quote(plan.dags_path)}"


def _lines(plan: Plan, quote: _Quote) -> Iterator[_Line]:
    yield from _notices(plan, quote)
    for dag in plan.dags:
        yield from _dag(dag, quote)
    for move in plan.moves:
        yield _Line(f"{quote(move.node)} moves from {quote(move.before)} to {quote(move.after)}; the old table stays")
    yield from _image(plan.image, quote)
    yield from _connections(plan, quote)
    yield from _files(plan.files, quote)
    for kind, needed in plan.needs.items():
        yield from _listed(f"Airflow must have these {kind}", needed, quote)
    for publication in plan.publications:
        yield _Line(f"After the deploy: {quote(publication)}")


def _notices(plan: Plan, quote: _Quote) -> Iterator[_Line]:
    for refusal in plan.refusals:
        yield _Line(f"A deploy would be refused: {quote(refusal)}")
    if plan.missing_commit:
        yield _Line(
            f"This branch lacks the live commit {quote(plan.missing_commit[:8])}, whose changes show here as undone. The merge deploys only if the target branch has that commit."
        )
    if plan.repairs_archive:
        yield _Line("The live release's archive is missing or damaged, and is written again.")
    if not plan.has_changes:
        yield _Line("No changes.")
    if plan.engine_changed:
        yield _Line("The engine's project has changed.")


def _dag(dag: DagChange, quote: _Quote) -> Iterator[_Line]:
    heading = f"{_DAG_HEADINGS[dag.action]} {quote(dag.id)}"
    if dag.action != "change":
        tasks = dag.tasks_added or dag.tasks_removed
        heading += f", with {count(len(tasks), 'task')}"
    yield _Line(heading)
    if dag.schedule_after:
        schedules = quote(dag.schedule_after)
        if dag.schedule_before:
            schedules = f"{quote(dag.schedule_before)} → {schedules}"
        yield _Line(f"Schedule: {schedules}", depth=1)
    if dag.backfill_runs:
        runs = count(dag.backfill_runs, "run")
        if dag.backfill_runs >= MOST_RUNS:
            runs = f"at least {runs}"
        yield _Line(f"It will backfill {runs}", depth=1)
    if dag.action == "change":
        yield from _listed("Tasks added", dag.tasks_added, quote, depth=1)
        yield from _listed("Tasks removed", dag.tasks_removed, quote, depth=1)
        yield from _listed("Tasks changed", dag.tasks_changed, quote, depth=1)
    if dag.settings_changed:
        yield _Line("Its settings, or how its tasks are run, change", depth=1)


def _image(image: ImageChange, quote: _Quote) -> Iterator[_Line]:
    """An unpinned image is shown even if its name stays, because the name may lead to another image by now."""
    if not image.after or (image.after == image.before and image.is_pinned):
        return
    text = quote(image.after)
    if image.before and image.before != image.after:
        text = f"{quote(image.before)} → {text}"
    if not image.is_pinned:
        text += " (unpinned)"
    yield _Line(f"Image: {text}")


def _connections(plan: Plan, quote: _Quote) -> Iterator[_Line]:
    for change in plan.connections:
        if change.action == "unchanged":
            continue
        yield _Line(f"Airbyte connection {quote(change.key)} {_CONNECTION_VERBS[change.action]}")
        for field in change.fields:
            before = quote(_short_json(field.before))
            after = quote(_short_json(field.after))
            yield _Line(f"{quote(field.field)}: {before} → {after}", depth=1)
    if plan.connections and plan.connections_compared_with == "record":
        yield _Line("Airbyte was not asked: connections were compared with the release record.")


def _short_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)[:_LONGEST_VALUE]


def _files(files: FileChanges, quote: _Quote) -> Iterator[_Line]:
    yield from _listed("Files to add", files.add, quote)
    yield from _listed("Files to change", files.change, quote)
    yield from _listed("Files to delete", files.delete, quote)
    yield from _listed("Changed by hand in the bucket; a copy will be kept", files.changed_by_hand, quote)
    yield from _listed("Removed by hand from the bucket", files.removed_by_hand, quote)


def _listed(label: str, names: list[str], quote: _Quote, depth: int = 0) -> Iterator[_Line]:
    if names:
        yield _Line(f"{label} ({len(names):,}): {some(map(quote, names), _MOST_NAMES)}", depth)
