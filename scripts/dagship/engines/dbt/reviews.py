"""Building what changed inside a review's schemas."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from dagship import log
from dagship.config.dbt import NodeMeta
from dagship.config.tree import Map, free
from dagship.engines import changes
from dagship.engines.changes import Changes
from dagship.engines.dbt import edited_views, flags, isolation, live_tables, unlisted_readers, upstream
from dagship.engines.dbt.builds import Builder
from dagship.engines.dbt.compiler import Compiler
from dagship.engines.dbt.live_tables import LiveTables
from dagship.engines.dbt.manifest import Manifest
from dagship.engines.dbt.next_run import NextRun
from dagship.engines.dbt.review_parse import ReviewParse
from dagship.errors import DagshipError, some
from dagship.results import NOTHING_CHANGED, Report, Result

_FULL_REFRESH = ("DBT_FULL_REFRESH", "DBT_ENGINE_FULL_REFRESH")
_OPTED_OUT = "meta.dagship.dry_run is false"


@dataclass(frozen=True)
class Reviewer:
    compiler: Compiler
    baseline: Mapping[str, bytes] | None

    @cached_property
    def changes(self) -> Changes:
        nodes = self.compiler.compiled.manifest.nodes
        changed = changes.since(self.baseline, self.compiler.aspects if self.baseline else {}, self._parents)
        unit_tests = [key for key in changed.reasons if nodes[key].resource_type == "unit_test"]
        for key in unit_tests:
            # `dbt build` runs a unit test only with its model.
            changed.reasons.setdefault(nodes[key].depends_on.nodes[0], f"{key} needs it")
        return changed

    @cached_property
    def _parents(self) -> dict[str, list[str]]:
        return {
            key: node.depends_on.nodes
            for key, node in self.compiler.compiled.manifest.nodes.items()
            if node.is_built or node.is_test or node.is_ephemeral or node.source_name
        }

    def test(self, parse: ReviewParse) -> Report:
        run, reasons = self._prepared(parse, with_tests=True)
        self._require_inside(run, reasons)
        # What an earlier push left could hide a broken reference.
        run.builder.clear()
        if not reasons:
            return Report([], note=NOTHING_CHANGED)
        try:
            results = self._built_with_needs(run, reasons)
        except DagshipError:
            # The first error is the one to show.
            with suppress(DagshipError):
                live_tables.let_go(parse.target, parse.review)
            raise
        live_tables.let_go(parse.target, parse.review)
        if self.baseline and not self._production_refreshes:
            results += edited_views.only_refreshed(run.builder.manifest, self.baseline, self.compiler.aspects)
        if self.baseline:
            results += unlisted_readers.unchecked(self.compiler.compiled.manifest, self.changes.reasons)
        return self._report(run, reasons, results)

    def _built_with_needs(self, run: NextRun, reasons: dict[str, str]) -> list[Result]:
        """Build the nodes of `reasons`. Any other node that turns out to be needed is added to it."""
        results = run.with_rows(set(reasons))
        while _has_failed(results):
            # The failure may come from a live table that is missing or out of date. If so, that is built too.
            more = self._missing(run, reasons) or _behind(run, reasons, results)
            if not more:
                break
            reasons |= more
            self._require_inside(run, reasons)
            run.builder.clear()
            results = run.with_rows(set(reasons))
        return results

    def empty_build(self, parse: ReviewParse) -> Report:
        run, reasons = self._prepared(parse, with_tests=False)
        if not reasons:
            return Report([], note=NOTHING_CHANGED)
        builder = run.builder
        left_out = []
        opted_out = _opted_out(builder.manifest, reasons)
        for key in sorted(builder.below(opted_out) & reasons.keys()):
            why = _OPTED_OUT if key in opted_out else f"it lies below a node whose {_OPTED_OUT}"
            left_out.append(Result(key, "unchecked", builder.manifest.where(builder.manifest.nodes[key]), why))
            del reasons[key]
        if not reasons:
            return self._report(run, reasons, left_out)
        self._require_inside(run, reasons)
        try:
            results = run.without_rows(set(reasons))
            if _has_failed(results):
                reasons |= self._missing(run, reasons)
                self._require_inside(run, reasons)
                results = run.confirmed(results, set(reasons))
            return self._report(run, reasons, results + left_out)
        finally:
            builder.clear()

    def bigquery_dry_run(self) -> Report:
        from dagship.engines.dbt import dry_run

        manifest = self.compiler.compiled.manifest
        nodes = [manifest.nodes[key] for key in self.changes.reasons]
        chosen = {node.unique_id for node in nodes if node.is_built or node.resource_type == "test"}
        if not chosen:
            return Report([], note=NOTHING_CHANGED)
        opted_out = _opted_out(manifest, chosen)
        results = [Result(key, "unchecked", manifest.where(manifest.nodes[key]), _OPTED_OUT) for key in opted_out]
        if sent := chosen.difference(opted_out):
            changed = None
            if not self.changes.is_everything:
                changed = {*self.changes.reasons, *self._not_run(manifest, sent)}
            results = dry_run.check(self.compiler, sent, changed) + results
        return Report(results, note="on BigQuery" if results else "there is no SQL to check")

    def _prepared(self, parse: ReviewParse, *, with_tests: bool) -> tuple[NextRun, dict[str, str]]:
        """Return the run, and the nodes to build in it, each with its reason."""
        if self.compiler.is_current and not self.changes.reasons:
            return self._run(parse, self.compiler.compiled.manifest), {}
        log.say(f"Checking that all of it lands in {parse.review.name}")
        # The changes may need the environment's own parse, which then runs beside the review's.
        parse.begin()
        changed = self.changes
        # This also gives `parse` a new target, whose guard knows the project's databases.
        manifest = parse.manifest()
        manifest = self.compiler.after_parse(parse.target, manifest)
        reasons = {}
        for key, node in manifest.nodes.items():
            is_changed = changed.is_everything or key in changed.reasons
            if is_changed and (node.is_built or (node.is_test and with_tests)):
                reasons[key] = changed.reasons.get(key, "")
        if not changed.is_everything:
            reasons |= self._not_run(manifest, reasons)
            reasons |= upstream.functions(manifest, reasons)
        return self._run(parse, manifest), reasons

    def _run(self, parse: ReviewParse, manifest: Manifest) -> NextRun:
        compiler = self.compiler
        live = self.baseline
        deferred_to = live["manifest.json"] if live and not self.changes.is_everything else None
        tables = None
        if live is not None:
            quoting = free(compiler.project.tree.get("quoting")) or {}
            tables = LiveTables(parse.target, compiler.compiled.manifest, quoting)
        options = ("--full-refresh",) if self._production_refreshes else ()
        return NextRun(
            builder=Builder(parse, manifest, deferred_to),
            tables=tables,
            target_on_day=lambda day: compiler.on_day(parse.target, day),
            options=options,
            also_cloned=edited_views.in_place_of_tables(manifest, live, compiler.aspects) if live else (),
        )

    @property
    def _production_refreshes(self) -> bool:
        settings = self.compiler.settings
        cosmos = settings.cosmos.operator_args
        if cosmos and (cosmos.full_refresh or {"--full-refresh", "-f"} & set(cosmos.dbt_cmd_flags)):
            return True
        return any(flags.is_on(settings.task_envs.get(name)) for name in _FULL_REFRESH)

    def _not_run(self, manifest: Manifest, chosen: Collection[str]) -> dict[str, str]:
        return upstream.not_run_yet(self.baseline or {}, self.compiler.aspects, self._parents, manifest, chosen)

    def _missing(self, run: NextRun, chosen: Collection[str]) -> dict[str, str]:
        """A table that is missing makes its readers fail. So only a build that failed pays for the search."""
        manifest = run.builder.manifest
        missing = upstream.missing(run.tables, manifest, chosen) if run.tables else {}
        if missing:
            log.say(f"Starting again with these, which have no live table yet: {some(missing)}")
        return missing | upstream.functions(manifest, {*chosen, *missing})

    def _require_inside(self, run: NextRun, chosen: Collection[str]) -> None:
        """Refuse a build whose nodes would lie outside the review."""
        if not chosen:
            return
        parse = run.builder.parse
        manifest = run.builder.manifest
        switches = (self.compiler.project.flags.get("store_failures"), *map(parse.target.env.get, flags.STORE_FAILURES))
        nodes = [manifest.nodes[key] for key in chosen]
        isolation.check(parse.review, manifest, nodes, stores_all_failures=any(map(flags.is_on, switches)))

    def _report(self, run: NextRun, built: Mapping[str, str], results: list[Result]) -> Report:
        nodes = run.builder.manifest.nodes
        changed = {} if self.changes.is_everything else {**self.changes.reasons, **built}
        reasons = {key: why for key, why in changed.items() if key in nodes and not nodes[key].is_test}
        parents = {key: [name for name in nodes[key].depends_on.nodes if name in reasons] for key in reasons}
        note = f"in {run.builder.parse.review.name}"
        return Report(results, reasons, parents, note=note, downstream=self.changes.downstream_in(reasons))


def _behind(run: NextRun, chosen: Collection[str], results: list[Result]) -> dict[str, str]:
    manifest = run.builder.manifest
    failed = [result.name for result in results if result.status == "failed"]
    behind = upstream.behind_their_sources(manifest, chosen, failed)
    if behind:
        log.say(f"Starting again with these, whose live tables may be behind their sources: {some(behind)}")
    return behind | upstream.functions(manifest, {*chosen, *behind})


def _has_failed(results: list[Result]) -> bool:
    return any(result.status == "failed" for result in results)


def _opted_out(manifest: Manifest, keys: Collection[str]) -> list[str]:
    opted_out = []
    for key in sorted(keys):
        node = manifest.nodes[key]
        given = node.all_meta.get("dagship")
        if isinstance(given, dict) and "dry_run" in given:
            meta = NodeMeta.read(Map.of({"dry_run": given["dry_run"]}, manifest.where(node)))
            if not meta.dry_run:
                opted_out.append(key)
    return opted_out
