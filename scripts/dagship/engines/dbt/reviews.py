"""Building what changed inside a review's schemas."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from dagship import files, log
from dagship.engines import changes
from dagship.engines.changes import Changes
from dagship.engines.dbt import isolation
from dagship.engines.dbt.compiler import Compiler
from dagship.engines.dbt.manifest import Manifest
from dagship.engines.dbt.program import Target
from dagship.engines.dbt.selection import Selectors
from dagship.engines.report import NOTHING_CHANGED, Report, Result, require_some
from dagship.engines.review import Review

_STORE_FAILURES = ("DBT_STORE_FAILURES", "DBT_ENGINE_STORE_FAILURES")


def target_of(compiler: Compiler, review: Review) -> Target:
    profile = compiler.profile.in_schema(review.name, compiler.settings.dbt.review_target)
    return compiler.live(review.name, profile, DAGSHIP_REVIEW=review.id)


def databases(manifest: Manifest) -> set[str]:
    return {node.database for node in manifest.nodes.values() if node.is_built and node.database}


@dataclass(frozen=True)
class Reviewer:
    compiler: Compiler
    baseline: Mapping[str, bytes] | None

    def changes(self) -> Changes:
        nodes = self.compiler.compiled.manifest.nodes
        parents = {
            key: node.depends_on.nodes
            for key, node in nodes.items()
            if node.is_built or node.is_test or node.is_ephemeral or node.source_name
        }
        found = changes.since(self.baseline, self.compiler.aspects if self.baseline else {}, parents)
        for key in [key for key in found.reasons if nodes[key].resource_type == "unit_test"]:
            # `dbt build` runs a unit test only with its model.
            found.reasons.setdefault(nodes[key].depends_on.nodes[0], f"{key} needs it")
        return found

    def test(self, review: Review) -> Report:
        return self._build(review, is_dry=False)

    def empty_build(self, review: Review) -> Report:
        return self._build(review.for_dry_run, is_dry=True)

    def bigquery_dry_run(self) -> Report:
        from dagship.engines import bigquery
        from dagship.engines.dbt import dry_run

        manifest, found, target = self.compiler.compiled.manifest, self.changes(), self.compiler.warm()
        if not (
            chosen := [
                key
                for key in found.reasons
                if manifest.nodes[key].is_built or manifest.nodes[key].resource_type == "test"
            ]
        ):
            return Report([], note=NOTHING_CHANGED)
        client = dry_run.client(target)
        target.call("compile", "--write-json", "--no-defer", *self._selection(manifest, chosen, found), quiet=True)
        compiled = {
            item["unique_id"]: item.get("compiled_code")
            for item in json.loads((target.output / "run_results.json").read_bytes())["results"]
        }
        statements = dry_run.statements(manifest, compiled, () if found.is_everything else found.reasons)
        return Report(
            bigquery.dry_run(client, statements, self.compiler.settings.dbt),
            note="on BigQuery" if statements else "there is no SQL to check",
        )

    def _build(self, review: Review, *, is_dry: bool) -> Report:
        target = target_of(self.compiler, review)
        self.compiler.prepare()
        log.say(f"Checking that all of it lands in {review.name}")
        with ThreadPoolExecutor(1) as pool:
            # Two parses, for the environment and for the review, side by side.
            parsed = pool.submit(target.call, "parse", "--write-json", quiet=True)
            found = self.changes()
            parsed.result()
        manifest = self.compiler.load(target.output / "manifest.json")
        keys = manifest.nodes if found.is_everything else found.reasons.keys() & manifest.nodes.keys()
        nodes = [
            node
            for key, node in manifest.nodes.items()
            if key in keys and (node.is_built or (node.is_test and not is_dry))
        ]
        flags = (self.compiler.project.flags.get("store_failures"), *map(target.env.get, _STORE_FAILURES))
        unchecked = isolation.check(
            review, manifest, nodes, any(str(flag).lower()[:1] in ("t", "y", "1") for flag in flags)
        )
        # What an earlier push left could hide a broken reference.
        if not is_dry:
            isolation.drop(target, [review], databases(manifest))
        if not nodes:
            return Report([], note=NOTHING_CHANGED)
        arguments = [
            "build",
            *self._selection(manifest, [node.unique_id for node in nodes], found),
            *self._deferral(target, found),
        ]
        if is_dry:
            arguments += ["--empty", "--full-refresh", "--exclude", "resource_type:test", "resource_type:unit_test"]
        try:
            results: list[Result] = require_some(target.execute(manifest, *arguments))
        finally:
            if is_dry:
                isolation.drop(target, [review], databases(manifest))
        reasons = (
            {}
            if found.is_everything
            else {
                key: reason for key, reason in found.reasons.items() if key in keys and not manifest.nodes[key].is_test
            }
        )
        parents = {
            key: [parent for parent in manifest.nodes[key].depends_on.nodes if parent in reasons] for key in reasons
        }
        return Report(results + unchecked, reasons, parents, f"in {review.name}")

    @staticmethod
    def _selection(manifest: Manifest, chosen: list[str], found: Changes) -> tuple[str, ...]:
        return (
            ("--select", "fqn:*")
            if found.is_everything
            else ("--indirect-selection", "empty", *Selectors(manifest).arguments(chosen))
        )

    def _deferral(self, target: Target, found: Changes) -> tuple[str, ...]:
        if found.is_everything or not self.baseline:
            return ("--no-defer",)
        files.write(target.folder / "baseline" / "manifest.json", self.baseline["manifest.json"])
        return ("--defer", "--favor-state", "--state", str(target.folder / "baseline"))
