"""Production's next run, inside a review: nodes that keep state start from clones of their live tables."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from dagship import files, log
from dagship.engines import rehearsal
from dagship.engines.dbt.builds import Builder
from dagship.engines.dbt.live_tables import FUNCTION, LARGE, MOST_ROWS, LiveTables, keeps_state
from dagship.engines.dbt.manifest import Node
from dagship.engines.dbt.target import Target
from dagship.errors import ServiceFailed, count, some
from dagship.results import Result


@dataclass(frozen=True)
class NextRun:
    builder: Builder
    # This is None where there is no live release.
    tables: LiveTables | None
    # This gives the review's target, with the vars that Airflow gives the run of a day.
    target_on_day: Callable[[date], Target]
    # Production's tasks have these options too.
    options: tuple[str, ...] = ()
    # These nodes keep no state, but their next run depends on the kind of relation that it finds.
    also_cloned: Collection[str] = ()

    @property
    def _nodes(self) -> Mapping[str, Node]:
        return self.builder.manifest.nodes

    def with_rows(self, chosen: set[str]) -> list[Result]:
        """Build `chosen` in the review's schemas, which must be empty."""
        kinds = self._survey(chosen, counts_rows=True)
        if not kinds:
            return self.builder.build(chosen, *self.options)
        # This comes first, so that the review is left with the tables that production would have.
        fresh = self._from_nothing(kinds, chosen)
        if obstacle := self._clone(kinds, with_rows=True):
            return self.builder.build(chosen, *self.options) + self._unchecked(kinds, obstacle)
        return self._on_clones(chosen, kinds, fresh)

    def _on_clones(self, chosen: set[str], kinds: Mapping[str, str], fresh: dict[str, Result]) -> list[Result]:
        """Build on the clones, and judge each result beside that of the build from nothing, which `fresh` holds."""
        large = [key for key, kind in kinds.items() if kind == LARGE]
        short_of_rows = self.builder.below(large)
        # A table that starts without its rows would fail some tests, and pass others for no reason.
        tests_apart = {key for key in short_of_rows & chosen if self._nodes[key].resource_type == "test"}
        results = self.builder.build(chosen - tests_apart, *self.options)

        failed = {result.name for result in results if result.status == "failed"}
        failed_on_clones = {
            key for key in failed & chosen & self.builder.below(kinds) if self._nodes[key].resource_type != "unit_test"
        }
        on_a_new_day: dict[str, Result] = {}
        if failed_on_clones:
            on_a_new_day = self._on_a_new_day(kinds, chosen - tests_apart)
        unexplained = {key for key in failed_on_clones - fresh.keys() if kinds.get(key) != FUNCTION}
        if unexplained or tests_apart:
            fresh = fresh | self._once_more(unexplained, tests_apart, chosen)
        if on_a_new_day:
            results = _without_repeated_day(results, fresh, on_a_new_day)

        judged = [self._judged(each, fresh, kinds, had_all_rows=each.name not in short_of_rows) for each in results]
        judged += [fresh[key] for key in sorted(tests_apart)]
        too_large = f"it has over {MOST_ROWS:,} rows, so its next run started from an empty table of that shape"
        return judged + self._unchecked(large, too_large)

    def without_rows(self, chosen: set[str]) -> list[Result]:
        """Build as `with_rows` does, but read no row. So a failure here proves nothing yet."""
        options = ("--empty", *self.options)
        if self._stateful(chosen):
            # A run that was killed may have left its tables. Those of other nodes are replaced.
            self.builder.clear()
        kinds = self._survey(chosen, counts_rows=False)
        if not kinds:
            return self.builder.build(chosen, *options)
        fresh = self._from_nothing(kinds, chosen, "--empty")
        obstacle = self._clone(kinds, with_rows=False)
        unchecked = self._unchecked(kinds, obstacle) if obstacle else []
        results = self.builder.build(chosen, *options)
        return [self._judged(result, fresh, kinds, had_all_rows=False) for result in results] + unchecked

    def confirmed(self, results: list[Result], chosen: set[str]) -> list[Result]:
        """Return the results of `without_rows`, with a real build of each node that did not pass there."""
        passed = {result.name for result in results if result.status in ("passed", "warned")}
        log.say("SQL can fail just because its inputs are empty, so what did not pass is now built with rows")
        self.builder.clear()
        real = self.with_rows(self._with_needs(chosen - passed, chosen) or chosen)
        # A hook of the project that has passed with all nodes may not work with only some.
        failed = {result.name for result in results if result.status == "failed"}
        real = [result for result in real if not result.name.startswith("operation.") or result.name in failed]
        rebuilt = {result.name for result in real}
        return [result for result in results if result.name in passed - rebuilt] + real

    def _with_needs(self, keys: Collection[str], chosen: set[str]) -> set[str]:
        """Return `keys`, and all of `chosen` that they or the project's own hooks read."""
        hooks = [key for key, node in self._nodes.items() if node.resource_type == "operation"]
        return self.builder.above([*keys, *hooks]) & chosen

    def _stateful(self, chosen: set[str]) -> list[str]:
        manifest = self.builder.manifest
        return [key for key in chosen if key in self.also_cloned or keeps_state(self._nodes[key], manifest)]

    def _survey(self, chosen: set[str], *, counts_rows: bool) -> dict[str, str]:
        """Return the kind of the live relation of each node that has to start from a clone."""
        if not self.tables:
            return {}
        return self.tables.starting_points(self._stateful(chosen), counts_rows=counts_rows)

    def _clone(self, kinds: Mapping[str, str], *, with_rows: bool) -> str:
        """Leave nothing in the review but the clones. Return why the warehouse would not make them, if so."""
        assert self.tables
        log.say(f"Building from {count(len(kinds), 'clone')} of live tables, as production's next run will")
        self.builder.clear()
        try:
            # The clone of a materialized view reads the clones above it.
            in_order = sorted(kinds, key=lambda key: len(self.builder.above([key])))
            self.tables.clone({key: kinds[key] for key in in_order}, self.builder.manifest, with_rows=with_rows)
        except ServiceFailed as error:
            self.builder.clear()
            return f"it was built only from nothing, because the live tables could not be cloned. {error}"
        return ""

    def _on_a_new_day(self, kinds: Mapping[str, str], chosen: set[str]) -> dict[str, Result]:
        """Return the results of a day that no run has loaded yet. There are none if dbt is given no date."""
        target = self.target_on_day(date.today() + timedelta(days=1))
        if target == self.builder.parse.target:
            return {}
        log.say("The live tables may already hold yesterday's rows, so the run is tried again for tomorrow")
        if self._clone(kinds, with_rows=True):
            return {}
        return {result.name: result for result in self.builder.build(chosen, *self.options, target=target)}

    def _from_nothing(self, keys: Collection[str], chosen: set[str], *options: str) -> dict[str, Result]:
        """Build `keys` and what they need. The project's own hooks are judged by the whole build."""
        keys = [key for key in keys if self._nodes[key].resource_type != "function"]
        if not keys:
            return {}
        log.say(f"Building from nothing: {some(sorted(keys))}")
        needed = self._with_needs(keys, chosen)
        results = self.builder.build(needed, *options)
        return {result.name: result for result in results if result.name in needed and result.status != "unchecked"}

    def _once_more(self, failed: set[str], tests: set[str], chosen: set[str]) -> dict[str, Result]:
        """Build from nothing again. Of this build, only the outcomes of `tests` join the run's run_results.json."""
        path = self.builder.parse.target.output / "run_results.json"
        whole = json.loads(path.read_bytes())
        self.builder.clear()
        results = self._from_nothing(failed | tests, chosen)
        whole["results"] += [item for item in json.loads(path.read_bytes())["results"] if item["unique_id"] in tests]
        files.write(path, json.dumps(whole))
        return results

    def _judged(
        self, result: Result, fresh: Mapping[str, Result], kinds: Mapping[str, str], *, had_all_rows: bool
    ) -> Result:
        above = self.builder.above([result.name]) if result.status == "failed" else ()
        cloned = [self._nodes[key] for key in above if key in kinds and kinds[key] != FUNCTION]
        return rehearsal.verdict(
            result,
            fresh.get(result.name),
            sorted(node.name for node in cloned),
            had_all_rows=had_all_rows,
            can_refresh=any(node.resource_type != "snapshot" for node in cloned),
        )

    def _unchecked(self, keys: Collection[str], reason: str) -> list[Result]:
        return [rehearsal.not_rehearsed(key, self.builder.manifest.where(self._nodes[key]), reason) for key in keys]


def _without_repeated_day(
    results: list[Result], fresh: Mapping[str, Result], on_a_new_day: Mapping[str, Result]
) -> list[Result]:
    """A node that passes from nothing, and on a new day, has failed only because its day was loaded twice."""

    def passed(result: Result | None) -> bool:
        return result is not None and result.status in ("passed", "warned")

    failed = [result.name for result in results if result.status == "failed"]
    if not all(passed(fresh.get(key)) and passed(on_a_new_day.get(key)) for key in failed):
        return results
    finding = "it passes for a new day, but fails when a day that the live tables hold is run again"
    revised = []
    for result in results:
        if result.status == "failed":
            revised.append(rehearsal.warned(result, finding))
        elif result.status == "skipped":
            revised.append(on_a_new_day.get(result.name, result))
        else:
            revised.append(result)
    return revised
