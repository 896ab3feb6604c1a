"""The stages' work on a dbt project."""

import json
from collections.abc import Sequence
from functools import cached_property

from dagship import log
from dagship.config.settings import Settings
from dagship.engines.base import Runtime
from dagship.engines.dbt import isolation, profile, runtime, variables
from dagship.engines.dbt.compiler import Compiler
from dagship.engines.dbt.manifest import Manifest
from dagship.engines.dbt.program import Target
from dagship.engines.dbt.project import DbtProject
from dagship.engines.report import Report, Result
from dagship.engines.review import Review
from dagship.errors import BadInput, CheckFailed, count


class DbtEngine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.project = DbtProject.read(settings.root)

    @cached_property
    def compiler(self) -> Compiler:
        return Compiler(self.settings, self.project, profile.read(self.settings, self.project))

    @property
    def name(self) -> str:
        return self.project.name

    @property
    def manifest(self) -> Manifest:
        manifest = self.compiler.compiled.manifest
        if not any(node.is_built for node in manifest.nodes.values()):
            raise BadInput("the project has no model, seed or snapshot", self.project.tree.where, "Check model-paths.")
        return manifest

    def validate(self) -> None:
        self.project.declared_packages()
        variables.for_parsing(self.settings, self.compiler.profile, ())

    def compile(self) -> str:
        nodes = self.manifest.nodes.values()
        held = f"{count(sum(node.is_built for node in nodes), 'node')}, {count(sum(node.is_test for node in nodes), 'test')}"
        return held + (" (unchanged)" if self.compiler.compiled.was_reused else "")

    def fingerprint(self) -> str:
        return self.compiler.compiled.inputs

    def snapshot(self) -> dict[str, bytes]:
        return {
            "manifest.json": self.compiler.compiled.path.read_bytes(),
            "settings.json": json.dumps(self.compiler.run_settings).encode(),
        }

    def locations(self) -> dict[str, str]:
        return {key: node.location for key, node in self.manifest.nodes.items() if node.is_built}

    def test(self, review: Review | None, baseline: dict[str, bytes] | None) -> Report:
        if review is not None:
            return self._build_in(review, "build")
        if not any(node.is_test for node in self.manifest.nodes.values()):
            return Report([], note="the project has no tests")
        return Report(self._some(self.compiler.warm().execute(self.manifest, "test", "--select", "fqn:*")))

    def dry_run(self, review: Review, baseline: dict[str, bytes] | None) -> Report:
        tests = ("--exclude", "resource_type:test", "resource_type:unit_test")
        return self._build_in(review.for_dry_run, "build", "--empty", "--full-refresh", *tests, keep=False)

    def run(self, arguments: Sequence[str]) -> Report:
        return Report(self._some(self.compiler.warm().execute(self.manifest, "build", *arguments)))

    def teardown(self, review: Review) -> list[str]:
        return isolation.drop(self._target(review), [review, review.for_dry_run], self._databases(self.manifest))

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

    def _target(self, review: Review) -> Target:
        in_review = self.compiler.profile.in_schema(review.name, self.settings.dbt.review_target)
        return self.compiler.live(review.name, in_review, DAGSHIP_REVIEW=review.id)

    def _build_in(self, review: Review, *arguments: str, keep: bool = True) -> Report:
        self.compile()
        target = self._target(review)
        log.say(f"Checking that all of it lands in {review.name}")
        target.call("parse", "--write-json")
        manifest = self.compiler.load(target.output / "manifest.json")
        stores = any(
            str(value).lower() in ("true", "1", "t", "yes", "y", "on")
            for value in (
                self.project.flags.get("store_failures"),
                target.env.get("DBT_STORE_FAILURES"),
                target.env.get("DBT_ENGINE_STORE_FAILURES"),
            )
        )
        unchecked = isolation.check(review, manifest, manifest.nodes.values(), stores)
        if keep:
            isolation.drop(target, [review], self._databases(manifest))
        try:
            results = self._some(target.execute(manifest, *arguments, "--select", "fqn:*", "--no-defer"))
        finally:
            if not keep:
                isolation.drop(target, [review], self._databases(manifest))
        return Report(results + unchecked, note=f"in {review.name}")

    @staticmethod
    def _databases(manifest: Manifest) -> set[str]:
        return {node.database for node in manifest.nodes.values() if node.is_built and node.database}

    @staticmethod
    def _some(results: list[Result]) -> list[Result]:
        if not results:
            raise CheckFailed("dbt selected nothing", fix="Check the selection.")
        return results
