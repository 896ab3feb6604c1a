"""The stages' work on a dbt project."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from dagship import files
from dagship.config.settings import Settings
from dagship.engines import changes
from dagship.engines.base import Runtime
from dagship.engines.dbt import (
    builds,
    contracts,
    flags,
    profile,
    review_rendering,
    run_results,
    runtime,
    teardown,
    variables,
)
from dagship.engines.dbt.compiler import Compiler
from dagship.engines.dbt.manifest import Manifest
from dagship.engines.dbt.project import DbtProject
from dagship.engines.dbt.review_parse import ReviewParse, target_of
from dagship.engines.dbt.reviews import Reviewer
from dagship.engines.review import Review
from dagship.errors import BadInput, count
from dagship.results import NOTHING_CHANGED, Report, require_some


class DbtEngine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.project = DbtProject.read(settings.root)
        self._started: dict[Review, ReviewParse] = {}

    @cached_property
    def compiler(self) -> Compiler:
        return Compiler(self.settings, self.project, profile.read(self.settings, self.project))

    @property
    def name(self) -> str:
        return self.project.name

    @property
    def manifest(self) -> Manifest:
        return self.compiler.compiled.manifest

    def validate(self) -> None:
        self.project.declared_packages()
        variables.for_parsing(self.settings, self.compiler.profile, ())

    def compile(self) -> str:
        nodes = self.manifest.nodes.values()
        built = sum(node.is_built for node in nodes)
        tests = sum(node.is_test for node in nodes)
        summary = f"{count(built, 'node')}, {count(tests, 'test')}"
        if self.compiler.compiled.was_reused:
            summary += " (unchanged)"
        return summary

    def fingerprint(self) -> str:
        return self.compiler.fingerprint

    def snapshot(self) -> dict[str, bytes]:
        return {
            "manifest.json": self.compiler.compiled.path.read_bytes(),
            changes.FILE: json.dumps(self.compiler.aspects).encode(),
        }

    def locations(self) -> dict[str, str]:
        return {key: node.location for key, node in self.manifest.nodes.items() if node.is_built}

    def start_ahead(self, review: Review, stack: ExitStack) -> None:
        self.compiler.install_packages()
        # The stage that needs a parse reports why it cannot start.
        with suppress(BadInput):
            to_parse = [review]
            if not self._has_dry_run:
                # Where the warehouse has no dry run, an empty build takes its place, in schemas of its own.
                to_parse.append(review.for_dry_run)
            for each in to_parse:
                self._started[each] = stack.enter_context(ReviewParse(self.compiler, each))
                self._started[each].begin()

    def _parse(self, review: Review) -> ReviewParse:
        return self._started.pop(review, None) or ReviewParse(self.compiler, review)

    @property
    def _has_dry_run(self) -> bool:
        return self.compiler.profile.adapter == "bigquery"

    def test(self, review: Review | None, baseline: dict[str, bytes] | None) -> Report:
        self.test_results.unlink(missing_ok=True)
        if review is not None:
            with self._parse(review) as parse:
                report = Reviewer(self.compiler, baseline).test(parse)
                target = parse.target
            if report.results:
                unchecked = review_rendering.unchecked(self.compiler, {result.name for result in report.results})
                report = replace(report, results=report.results + unchecked)
        elif any(node.is_test for node in self.manifest.nodes.values()):
            target = self.compiler.warm()
            report = Report(require_some(target.execute(self.manifest, "test", "--select", "fqn:*")))
        else:
            return Report([], note="the project has no tests")
        if report.results:
            files.write(self.test_results, run_results.tests_only(target.output / "run_results.json"))
        return self._compared_with(baseline, report) if baseline else report

    def _compared_with(self, baseline: dict[str, bytes], report: Report) -> Report:
        """Add what no build can show: broken contracts, and nodes that are gone."""
        if report.note == NOTHING_CHANGED and (removed := changes.removed(baseline, self.compiler.aspects)):
            report = replace(report, note=f"{count(len(removed), 'node')} removed, which nothing else reads")
        broken = contracts.broken(baseline["manifest.json"], self.compiler.compiled.path, self.manifest)
        return replace(report, results=broken + report.results)

    @property
    def test_results(self) -> Path:
        return self.settings.build / "reports" / "run_results.json"

    @cached_property
    def catalog(self) -> Path:
        """It takes a query for each schema, so it is made only for a publication."""
        self.compile()
        target = self.compiler.warm()
        target.call("docs", "generate", "--no-compile", "--write-json")
        return target.output / "catalog.json"

    def dry_run(self, review: Review, baseline: dict[str, bytes] | None) -> Report:
        reviewer = Reviewer(self.compiler, baseline)
        if self._has_dry_run:
            return reviewer.bigquery_dry_run()
        with self._parse(review.for_dry_run) as parse:
            return reviewer.empty_build(parse)

    def run(self, arguments: Sequence[str]) -> Report:
        """This is the user's own build, so their settings for deferral, refreshing and selection apply."""
        for argument in arguments:
            option = argument.partition("=")[0]
            if option in ("--target-path", "--no-write-json"):
                raise BadInput(f"{option} would hide the results of the build from dagship", fix="Remove it.")
        manifest = self.manifest
        target = replace(self.compiler.warm(), overrides=flags.ALWAYS)
        return Report(require_some(target.execute(manifest, "build", *arguments)))

    def teardown(self, review: Review) -> list[str]:
        return teardown.drop(target_of(self.compiler, review), [review, review.for_dry_run], self._databases)

    def sweep(self, review: Review, is_over: Callable[[str], bool]) -> list[str]:
        with target_of(self.compiler, review).kept_open() as target:
            ended = review.ended_siblings(teardown.review_schemas(target, self._databases), is_over)
            return teardown.drop(target, ended, self._databases) if ended else []

    @cached_property
    def _databases(self) -> set[str]:
        """Teardown searches these besides the profile's own, which it clears even if the project no longer compiles."""
        try:
            return builds.databases(self.manifest)
        except BadInput:
            return set()

    def runtime(self) -> Runtime:
        return runtime.for_image(self.compiler)

    def for_own_dockerfile(self) -> dict[str, bytes]:
        text = runtime.safe_profile(self.compiler).text().encode()
        names = [
            "build/profiles/env_execution/profiles.yml",
            f"build/{self.settings.env}/profiles/profiles.yml",
            "profiles.yml",
        ]
        return dict.fromkeys(names, text)
