"""Running Dataform's CLI in a review's datasets. Actions and results go by their live names here."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from dagship import order
from dagship.engines.dataform import graph, statements
from dagship.engines.dataform.graph import Action, Compiled
from dagship.engines.dataform.stage import Stage
from dagship.engines.review import Location, Review, require_inside
from dagship.errors import BadInput
from dagship.results import Result, require_some


@dataclass(frozen=True)
class Builder:
    review: Review
    live: Compiled
    # This copy of the project has the review's suffix on its datasets.
    stage: Stage

    @cached_property
    def _in_review(self) -> Compiled:
        return graph.load(self.stage.compile(), self.live.root)

    @cached_property
    def twins(self) -> dict[str, Action]:
        """By its live name, each action as it is in the review."""
        twins = self.live.twins_in(self._in_review)
        for key, action in self.live.actions.items():
            if action.runs and key not in twins:
                raise BadInput(
                    f"{action.target.name} has another name in a review",
                    self.live.where(action),
                    "Do not make names from the suffix or the run's vars.",
                )
        return twins

    @property
    def projects(self) -> set[str]:
        return {twin.target.database for twin in self.twins.values() if twin.runs}

    def require_safe(self, keys: Collection[str]) -> None:
        """Refuse `keys` and the unit tests unless they leave everything outside the review alone."""
        twins = self.twins
        # Unchanged actions are checked too, since the review puts a clone, a view or a new build in their place.
        written = []
        for key in sorted(order.reach(self.live.parents, keys)):
            twin = twins.get(key)
            if twin and twin.runs and (twin.makes_table or twin.type == "assertion"):
                written.append(Location(str(twin.target), twin.target.schema, self.live.where(twin)))
        require_inside(self.review, "bigquery", written, "Leave the dataset's suffix to Dataform.")
        allowed = self.stage.project.config.review_allow
        statements.require_harmless(self.review, self._in_review, [twins[key] for key in sorted(keys)], allowed)

    def unit_tests(self) -> list[Result]:
        return self.stage.unit_tests(self._in_review, os.environ)

    def build(self, keys: Collection[str]) -> dict[str, Result]:
        live_names = {str(self.twins[key].target): key for key in keys}
        results = require_some(self.stage.run(self._in_review, os.environ, sorted(live_names)))
        renamed = [replace(result, name=live_names[result.name]) for result in results]
        return {result.name: result for result in renamed}
