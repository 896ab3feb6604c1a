"""The project parsed for one review, in the background, by the dbt process that will then build it."""

from contextlib import ExitStack
from dataclasses import replace

from dagship.engines.dbt import review_rendering
from dagship.engines.dbt.compiler import Compiler
from dagship.engines.dbt.manifest import Manifest
from dagship.engines.dbt.target import Target
from dagship.engines.review import Review


def target_of(compiler: Compiler, review: Review) -> Target:
    """Naming macros give production's target the live schemas, so there the nodes are moved into the review."""
    settings = compiler.settings
    profile = compiler.profile.in_schema(review.name, review_rendering.target_name(compiler))
    target = compiler.live(review.name, profile, DAGSHIP_REVIEW=review.id).guarded(settings.dbt, review)
    if settings.is_production:
        return replace(target, moved_into=review.name)
    return target


class ReviewParse(ExitStack):
    def __init__(self, compiler: Compiler, review: Review) -> None:
        super().__init__()
        self._compiler = compiler
        self._has_begun = False
        self.review = review
        self.target = self.enter_context(target_of(compiler, review).kept_open())

    def begin(self) -> None:
        if not self._has_begun:
            self._compiler.install_packages()
            self.target.begin("parse", "--write-json")
            self._has_begun = True

    def manifest(self) -> Manifest:
        self.begin()
        self.target.finish(quiet=True)
        manifest = self._compiler.load(self.target.output / "manifest.json")
        assert self.target.guard
        # Teardown looks for the review's schemas only in the project's own databases.
        databases = frozenset(
            node.database.lower() for node in manifest.nodes.values() if node.database and not node.source_name
        )
        self.target = replace(self.target, guard=replace(self.target.guard, databases=databases))
        return manifest
