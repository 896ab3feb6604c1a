"""`dbt build` of some nodes in a review's schemas."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from dagship import files, order
from dagship.engines.dbt import teardown
from dagship.engines.dbt.manifest import Manifest
from dagship.engines.dbt.review_parse import ReviewParse
from dagship.engines.dbt.selection import Selectors
from dagship.engines.dbt.target import Target
from dagship.results import Result, require_some


def databases(manifest: Manifest) -> set[str]:
    return {node.database for node in manifest.nodes.values() if node.is_built and node.database}


def selection(manifest: Manifest, keys: Collection[str], *, may_be_everything: bool) -> tuple[str, ...]:
    """Return the arguments that make dbt run exactly `keys`."""
    if may_be_everything:
        left_out = {key for key, node in manifest.nodes.items() if node.is_built or node.is_test}.difference(keys)
        if not left_out:
            return "--select", "fqn:*"
        if left_out == {key for key, node in manifest.nodes.items() if node.is_test}:
            return "--select", "fqn:*", "--exclude", "resource_type:test", "resource_type:unit_test"
    return "--indirect-selection", "empty", *Selectors(manifest).arguments(sorted(keys))


@dataclass(frozen=True)
class Builder:
    parse: ReviewParse
    manifest: Manifest
    # This is the live release's manifest, whose tables stand in for unbuilt nodes. It is None if everything is built.
    deferred_to: bytes | None

    @cached_property
    def _parents(self) -> dict[str, list[str]]:
        return self.manifest.parents()

    def above(self, keys: Iterable[str]) -> set[str]:
        """Return `keys` and all that they read."""
        return order.reach(self._parents, keys)

    def below(self, keys: Iterable[str]) -> set[str]:
        """Return `keys` and all that reads them."""
        return order.reach(order.invert(self._parents), keys)

    def clear(self) -> None:
        """Drop the review's schemas."""
        teardown.drop(self.parse.target, [self.parse.review], databases(self.manifest))

    def build(self, keys: Collection[str], *arguments: str, target: Target | None = None) -> list[Result]:
        selected = selection(self.manifest, keys, may_be_everything=self.deferred_to is None)
        target = target or self.parse.target
        return require_some(target.execute(self.manifest, "build", *selected, *self._deferral(keys), *arguments))

    def _deferral(self, keys: Collection[str]) -> tuple[str, ...]:
        if self.deferred_to is None:
            return ("--no-defer",)
        state = self.parse.target.folder / "baseline"
        functions = [key for key in keys if self.manifest.nodes[key].resource_type == "function"]
        live_manifest = self.deferred_to
        if functions:
            live_manifest = _without_functions(live_manifest, functions)
        files.write(state / "manifest.json", live_manifest)
        return "--defer", "--favor-state", "--state", str(state)


def _without_functions(manifest: bytes, functions: Collection[str]) -> bytes:
    """dbt looks for a function among the tables, never finds it, and so would always call the live one."""
    whole = json.loads(manifest)
    whole["functions"] = {key: node for key, node in whole.get("functions", {}).items() if key not in functions}
    return json.dumps(whole).encode()
