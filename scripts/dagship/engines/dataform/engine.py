"""The stages' work on a Dataform project."""

import json
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dagship import files, log, order
from dagship.config import dag_params, jinja, shipped_secrets
from dagship.config.settings import Settings
from dagship.engines import changes, rehearsal
from dagship.engines.base import PARSE_DAY, STAND_IN, Runtime, private_dir
from dagship.engines.dataform import aspects, graph, npm, stage
from dagship.engines.dataform.graph import Compiled
from dagship.engines.dataform.project import DataformProject
from dagship.engines.dataform.stage import Stage
from dagship.engines.review import Review
from dagship.errors import BadInput, Refused, Where, count, missing_extra
from dagship.results import NOTHING_CHANGED, Report, require_some

if TYPE_CHECKING:
    from dagship.engines.dataform.local import Local

_NOT_BIGQUERY = "on DuckDB, which is not BigQuery"


def _yesterday() -> date:
    """The day that the latest daily run covered."""
    return date.today() - timedelta(1)


class DataformEngine:
    def __init__(self, settings: Settings, file: Path) -> None:
        self.settings = settings
        self.project = DataformProject(file, settings.dataform)
        warehouse = settings.dataform.warehouse
        self.is_on_duckdb = warehouse == "duckdb" or (settings.is_local and not warehouse)

    @property
    def name(self) -> str:
        return str(self.project.package["name"])

    def _settings(self, day: date, stand_in: str | None, review: Review | None = None) -> bytes:
        """The project's settings file, with the vars that a task would get from Airflow on `day`."""
        run_vars = {
            "jobId": f"{day:%Y%m%d}",
            "dataIntervalStart": f"{day}T00:00:00+00:00",
            "dataIntervalEnd": f"{day + timedelta(1)}T00:00:00+00:00",
        }
        own_vars = jinja.outside_airflow(
            self.settings.dataform.vars,
            day,
            stand_in,
            self.settings.where("dataform", "vars"),
            dag_params.defaults(self.settings),
        )
        return self.project.settings(run_vars | own_vars, review.name if review else None)

    @cached_property
    def parser(self) -> Stage:
        # The compiled graph is written to build/, so the project must hold no secret.
        Refused.raise_all(shipped_secrets.in_dataform(self.settings, self.project.sources))
        return Stage(self.project, private_dir(self.settings, "parse"), self._settings(PARSE_DAY, STAND_IN))

    def _live(self, review: Review | None = None, day: date | None = None) -> Stage:
        settings = self._settings(day or _yesterday(), None, review)
        return Stage(self.project, private_dir(self.settings, review.name if review else "live"), settings)

    @cached_property
    def inputs(self) -> str:
        """The hash of all that the graph is compiled from."""
        return files.fingerprint(
            files.tree_hash(stage.content(self.project, self.parser.settings)),
            npm.packages(self.project).parent.name,
            npm.cli_version(self.project),
        )

    @cached_property
    def graph(self) -> Compiled:
        compiled = graph.load(self._graph_json, self.settings.root)
        if not any(action.runs for action in compiled.actions.values()):
            fix = "Actions lie under definitions/."
            raise BadInput("the project has no action to run", Where(self.project.file), fix)
        return compiled

    def validate(self) -> None:
        npm.cli_version(self.project)
        for name, value in self.settings.dataform.vars.items():
            if "env_var" in value:
                raise BadInput(
                    "Dataform has no env_var(), and a var ends up in SQL",
                    self.settings.where("dataform", "vars", name),
                    "Write the value.",
                )

    def compile(self) -> str:
        running = [action for action in self.graph.actions.values() if action.runs]
        return f"{count(len(running), 'action')}, {count(len(self.graph.tests), 'unit test')}"

    @cached_property
    def _graph_json(self) -> bytes:
        """The graph in build/ is reused for as long as the stamp beside it holds the hash of the present inputs."""
        path = self.settings.build / "engine" / "dataform.json"
        stamp = self.settings.build / "engine" / "inputs"
        if not (path.exists() and stamp.exists() and stamp.read_text() == self.inputs):
            stamp.unlink(missing_ok=True)
            files.write(path, self.parser.compile())
            files.write(stamp, self.inputs)
        return path.read_bytes()

    @cached_property
    def aspects(self) -> changes.Aspects:
        return aspects.of(json.loads(self._graph_json), self.project, self.settings)

    def fingerprint(self) -> str:
        return files.fingerprint(self.inputs, self.aspects)

    def snapshot(self) -> dict[str, bytes]:
        return {changes.FILE: json.dumps(self.aspects).encode(), "dataform.json": self._graph_json}

    def locations(self) -> dict[str, str]:
        actions = self.graph.actions
        return {f"{action.file_name}: {action.target.name}": key for key, action in actions.items() if action.runs}

    def _local(self, database: Path | None = None, *, is_empty: bool = False) -> "Local":
        try:
            from dagship.engines.dataform.local import Local
        except ImportError:
            raise missing_extra("duckdb", "Dataform's local check") from None
        log.say("Running on DuckDB. This is not BigQuery: its functions, types and errors can differ.")
        return Local(self.graph, database, is_empty=is_empty)

    def start_ahead(self, review: Review, stack: ExitStack) -> None:
        """Dataform compiles too quickly for that to pay."""

    def test(self, review: Review | None, baseline: dict[str, bytes] | None) -> Report:
        if self.is_on_duckdb:
            local = self._local()
            return Report(local.unit_tests() + local.build(), note=_NOT_BIGQUERY)
        if review is None:
            results = self._live().unit_tests(self.graph, os.environ)
            return Report(results, note="" if self.graph.tests else "the project has no unit tests")
        return self._test_in(review, baseline)

    def _not_run_yet(self, baseline: dict[str, bytes] | None, chosen: Collection[str]) -> dict[str, str]:
        actions = self.graph.actions
        above = order.reach(self.graph.parents, chosen).difference(chosen)
        unchanged = [key for key in above if actions[key].runs and actions[key].makes_table]
        return rehearsal.not_run_yet(baseline or {}, self.aspects, self.graph.parents, unchanged)

    def _nothing_changed(self, baseline: dict[str, bytes] | None) -> str:
        removed = changes.removed(baseline, self.aspects)
        return f"{count(len(removed), 'action')} removed, which nothing else reads" if removed else NOTHING_CHANGED

    def _test_in(self, review: Review, baseline: dict[str, bytes] | None) -> Report:
        from dagship.engines.dataform import cloud
        from dagship.engines.dataform.builds import Builder
        from dagship.engines.dataform.live_tables import LiveTables
        from dagship.engines.dataform.next_run import NextRun

        live = self.graph
        changed = changes.since(baseline, self.aspects, live.parents)
        built = {key: reason for key, reason in changed.reasons.items() if live.actions[key].runs}
        built |= self._not_run_yet(baseline, built)
        builder = Builder(review, live, self._live(review))
        # A refusal needs no credentials, so this does not wait for the search for missing tables.
        builder.require_safe(built)
        tables = LiveTables(cloud.client(self.project), live)
        built |= dict.fromkeys(sorted(tables.missing_above(built)), rehearsal.NO_LIVE_TABLE)
        # The live tables may hold yesterday's rows already, and an incremental run would add them again.
        next_builder = Builder(review, live, self._live(review, date.today()))
        results = NextRun(latest=builder, following=next_builder, tables=tables, chosen=frozenset(built)).results()
        reasons = {} if changed.is_everything else changed.reasons | built
        parents = {key: [parent for parent in live.parents[key] if parent in reasons] for key in reasons}
        note = f"in *_{review.name}" if results else self._nothing_changed(baseline)
        return Report(results, reasons, parents, note=note, downstream=changed.downstream_in(reasons))

    def dry_run(self, review: Review, baseline: dict[str, bytes] | None) -> Report:
        if self.is_on_duckdb:
            return Report(self._local(is_empty=True).build(), note=_NOT_BIGQUERY)
        from dagship.engines.dataform import cloud, dry_run

        skipped = dry_run.opted_out(self.graph, self.settings)
        changed = changes.since(baseline, self.aspects, self.graph.parents).reasons
        chosen = [key for key in changed if self.graph.actions[key].runs]
        if not chosen:
            return Report([], note=self._nothing_changed(baseline))
        # What a query reads can depend on the run's dates, and those of the graph lie far in the past.
        recent = Stage(self.project, private_dir(self.settings, "live"), self._settings(_yesterday(), STAND_IN))
        twins = self.graph.twins_in(graph.load(recent.compile(), self.settings.root))
        # Never `dataform run --dry-run`: it exits 0 on broken SQL, and one beta of it built real tables.
        run = dry_run.DryRun(
            client=cloud.client(self.project),
            graph=self.graph,
            actions=self.graph.actions | twins,
            outdated={*chosen, *self._not_run_yet(baseline, chosen)},
        )
        return Report(run.check(chosen, skipped, self.settings.dataform), note="on BigQuery")

    def run(self, arguments: Sequence[str]) -> Report:
        if not self.is_on_duckdb:
            results = self._live().run(self.graph, os.environ, actions=(), arguments=arguments)
            return Report(require_some(results))
        if arguments:
            raise BadInput(
                "on DuckDB the whole project runs, so arguments for Dataform have no use",
                fix="Set `warehouse: bigquery` in dataform.yml.",
            )
        database = self.settings.build / "dataform.duckdb"
        results = self._local(database).build()
        return Report(results, note=f"{_NOT_BIGQUERY}, in {database.relative_to(self.settings.root)}")

    def teardown(self, review: Review) -> list[str]:
        if self.is_on_duckdb:
            return []
        from dagship.engines.dataform import cloud

        client = cloud.client(self.project)
        return cloud.drop(client, [review], cloud.datasets(client, self._projects))

    def sweep(self, review: Review, is_over: Callable[[str], bool]) -> list[str]:
        if self.is_on_duckdb:
            return []
        from dagship.engines.dataform import cloud

        client = cloud.client(self.project)
        datasets = cloud.datasets(client, self._projects)
        ended = review.ended_siblings([name for _, name in datasets], is_over)
        return cloud.drop(client, ended, datasets)

    @property
    def _projects(self) -> set[str]:
        """The Google projects that are written to. A project that no longer compiles still has its default cleared."""
        projects = {self.project.setting("project") or ""}
        with suppress(BadInput):
            projects |= {action.target.database for action in self.graph.actions.values() if action.runs}
        return projects

    def runtime(self) -> Runtime:
        modules = npm.packages(self.project)
        content = {f"project/{name}": data for name, data in stage.content(self.project, self.parser.settings).items()}
        for name, path in files.walk(modules, modules, {".bin", ".package-lock.json"}):
            content[f"packages/{name}"] = files.read(path)
        content["run.js"] = stage.RUNNER.read_bytes()
        return Runtime(dockerfile="dataform", files=content, build_args={"CLI_VERSION": npm.cli_version(self.project)})

    def for_own_dockerfile(self) -> dict[str, bytes]:
        """Tasks start run.js, so a Dockerfile of the project's own has to copy these."""
        if b"build/dataform" not in (self.settings.root / "Dockerfile").read_bytes():
            raise BadInput(
                "tasks need dagship's runner in the image",
                Where(self.settings.root / "Dockerfile"),
                "Remove this file, or see the manual's Dataform page.",
            )
        content = {}
        for name, data in self.runtime().files.items():
            if name.startswith("packages/"):
                name = f"project/node_modules/{name.removeprefix('packages/')}"
            content[f"build/dataform/{name}"] = data
        return content
