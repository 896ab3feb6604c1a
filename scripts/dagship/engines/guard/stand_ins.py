"""Empty copies, inside a review, of the tables that it does not build and that the run's own hooks use."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dagship.engines.guard import tokens
from dagship.engines.guard.effect import Effect
from dagship.engines.guard.tokens import Name, Statement


class StandIn(NamedTuple):
    # These three are SQL, as dbt writes it.
    live: str
    in_review: str
    schema_in_review: str
    name_in_review: Name


class StandIns:
    def __init__(self, warehouse: str, live_and_review_names: Iterable[list[str]]) -> None:
        self._by_live_text: dict[str, StandIn] = {}
        self._by_review_name: dict[tuple[str, ...], StandIn] = {}
        for live, in_review in live_and_review_names:
            statement = Statement(tokens.read(in_review, warehouse))
            dots = [token.start for token in statement.tokens if token.text == "."]
            if dots and (name := statement.name(0)[0]):
                # PostgreSQL takes no database in a schema's name.
                start = dots[0] + 1 if warehouse == "postgres" and len(dots) > 1 else 0
                table = StandIn(live, in_review, schema_in_review=in_review[start : dots[-1]], name_in_review=name)
                self._by_live_text[live] = self._by_review_name[name.key] = table

    def written_by(self, effect: Effect, sql: str) -> StandIn | None:
        """A live name counts only as ref() spells it. Any other would mean the live table in a full review too."""
        if effect.action not in ("rows", "object", "table", "drop"):
            return None
        text = sql[effect.name.start : effect.name.end]
        return self._by_live_text.get(text) or self._by_review_name.get(effect.name.key)

    def needed_by(self, statement: Statement, changes: list[Effect], sql: str) -> Iterator[str]:
        """The statements that make the copies which this one writes to or reads."""
        written = {}
        for effect in changes:
            if table := self.written_by(effect, sql):
                written[table] = effect.action
        keys = [name.key for name in statement.dotted_names()]
        named = [self._by_review_name[key] for key in keys if key in self._by_review_name]
        for table in [*written, *named]:
            yield f"create schema if not exists {table.schema_in_review}"
            if written.get(table) not in ("table", "drop"):
                yield f"create table if not exists {table.in_review} as select * from {table.live} where false limit 0"
