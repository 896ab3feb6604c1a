"""Snowflake's streams. A statement that writes rows uses up each stream that it reads, so production would miss them."""

from collections.abc import Iterable, Iterator, Mapping

from dagship.engines.guard.effect import Effect
from dagship.engines.guard.tokens import Statement

SNOWFLAKE_CATALOG = "show terse streams in account"


class Streams:
    """They are known by schema and name, since the connection decides which database a short name means."""

    def __init__(self) -> None:
        # This maps the name of a stream, or of a view that the review has made over one, to that stream.
        self._behind: dict[tuple[str, ...], str] = {}

    def learn_catalog(self, rows: Iterable[Mapping[str, str]]) -> None:
        for row in rows:
            schema, name = row["schema_name"], row["name"]
            self._behind[schema.lower(), name.lower()] = f"{schema}.{name}"

    def used_up_by(self, statement: Statement, changes: list[Effect]) -> str | None:
        if any(effect.action in ("rows", "table") for effect in changes):
            return next(self._read_by(statement, changes), None)
        return None

    def note(self, statement: Statement, effect: Effect) -> None:
        """dbt puts a view between an incremental model's query and its MERGE."""
        key = effect.name.key[-2:]
        if effect.action == "view" and (stream := next(self._read_by(statement, [effect]), None)):
            self._behind[key] = stream
        elif effect.new_name and key in self._behind:
            self._behind[effect.new_name.key[-2:]] = self._behind.pop(key)
        elif effect.action in ("view", "table", "drop"):
            self._behind.pop(key, None)

    def _read_by(self, statement: Statement, changes: list[Effect]) -> Iterator[str]:
        if not self._behind:
            return
        written = {effect.name for effect in changes}
        for name in statement.dotted_names():
            if name not in written and name.key[-2:] in self._behind:
                yield self._behind[name.key[-2:]]
