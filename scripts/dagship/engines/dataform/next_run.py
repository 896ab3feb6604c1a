"""Production's next run, inside a review: actions that keep state start from clones of their live tables."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from dagship import log, order
from dagship.engines import rehearsal
from dagship.engines.dataform import cloud
from dagship.engines.dataform.builds import Builder
from dagship.engines.dataform.graph import Compiled
from dagship.engines.dataform.live_tables import LiveTables
from dagship.errors import count, some
from dagship.results import Result


@dataclass(frozen=True)
class NextRun:
    # One builder has the vars of the latest daily run, and the other those of the run after it.
    latest: Builder
    following: Builder
    tables: LiveTables
    chosen: frozenset[str]

    @property
    def _graph(self) -> Compiled:
        return self.latest.live

    @cached_property
    def _incremental(self) -> set[str]:
        return {key for key in self.chosen if self._graph.actions[key].type == "incremental"}

    @cached_property
    def _stateful(self) -> set[str]:
        return self.tables.with_state(self.chosen)

    def results(self) -> list[Result]:
        """Nothing is written before every statement has been judged."""
        self.latest.require_safe(self.chosen)
        if self._incremental:
            self.following.require_safe(self.chosen)
        unit_tests = self.latest.unit_tests()
        if not self.chosen:
            self._clear()
            return unit_tests
        return unit_tests + self._build()

    def _build(self) -> list[Result]:
        continued = self._incremental & self._stateful
        # This comes first, so that the review is left with the tables that production would have.
        fresh = self._from_nothing(continued) if continued else {}
        if self._stateful:
            clones = count(len(self._stateful), "clone")
            log.say(f"Building from {clones} of live tables, as production's next run will")
        refused = self._start(self.chosen, self._stateful)
        cloned = continued - refused.keys()
        # A clone may hold the latest run's rows already, so it is continued by the run after that one.
        builder = self.following if cloned else self.latest
        results = builder.build(self.chosen)
        failed = {key for key, result in results.items() if result.status == "failed"}
        started = [key for key, result in results.items() if key in self._incremental and result.status == "passed"]
        results |= self._second_run(set(started) - cloned)
        below_clones = order.reach(order.invert(self._graph.parents), cloned)
        # A failure at or below a clone may come from the clone's state. A build from nothing shows whether it does.
        if unexplained := (failed & below_clones) - fresh.keys():
            fresh |= self._from_nothing(unexplained)
        judged = []
        for key, result in results.items():
            clones_above = self._names(self._above([key]) & cloned) if key in failed else []
            judged.append(rehearsal.verdict(result, fresh.get(key), clones_above, had_all_rows=True))
        return judged + [self._not_cloned(key, reason) for key, reason in sorted(refused.items())]

    def _from_nothing(self, keys: Collection[str]) -> dict[str, Result]:
        """The results of `keys` and of what they need. A full refresh leaves the state of other kinds of action alone."""
        log.say(f"Building from nothing: {some(keys)}")
        needed = self._above(keys) & self.chosen
        self._start(needed, (needed & self._stateful) - self._incremental)
        return self.latest.build(needed)

    def _second_run(self, keys: Collection[str]) -> dict[str, Result]:
        """The failures of incremental tables that started from nothing, when they run again on what they made."""
        if not keys:
            return {}
        log.say(f"Building again, this time incrementally: {some(keys)}")
        failures = {}
        for key, result in self.following.build(keys).items():
            if result.status == "failed":
                message = f"its first run passes, but the incremental one fails: {result.message}"
                failures[key] = replace(result, message=message)
        return failures

    def _start(self, built: Collection[str], cloned: Collection[str]) -> dict[str, str]:
        """Leave nothing in the review but what `built` read, and the clones. Returns why each missing clone was refused."""
        self._clear()
        twins = self.latest.twins
        review = self.latest.review
        # A disabled action that has no place in the review is read where it is.
        parents = [
            key for key in self.tables.parents_of(built) if key in twins and review.owns(twins[key].target.schema)
        ]
        self.tables.stand_in(parents, twins)
        return self.tables.clone(cloned, twins)

    def _clear(self) -> None:
        client = self.tables.client
        cloud.drop(client, [self.latest.review], cloud.datasets(client, self.latest.projects))

    def _above(self, keys: Collection[str]) -> set[str]:
        return order.reach(self._graph.parents, keys)

    def _names(self, keys: Collection[str]) -> list[str]:
        return [self._graph.actions[key].target.name for key in keys]

    def _not_cloned(self, key: str, refusal: str) -> Result:
        reason = f"it was built only from nothing, because its live table could not be cloned. {refusal}"
        return rehearsal.not_rehearsed(key, self._graph.where(self._graph.actions[key]), reason)
