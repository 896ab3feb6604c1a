"""The rule itself: reads pass, a write passes only inside the review, and all else is refused."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from dagship import secrets
from dagship.engines.guard import definitions, effects, functions, streams, tokens
from dagship.engines.guard.effect import CREATIONS, Effect, Unknown
from dagship.engines.guard.functions import Functions
from dagship.engines.guard.stand_ins import StandIns
from dagship.engines.guard.streams import Streams
from dagship.engines.guard.tokens import Name, Statement
from dagship.engines.review import Review
from dagship.errors import Problem, Where

UNKNOWN = "sends a statement whose effect dagship cannot tell"
# A Judge needs the answer to this query before the first statement, since no statement shows what it lists.
CATALOG_QUERIES = {"postgres": functions.POSTGRES_CATALOG, "snowflake": streams.SNOWFLAKE_CATALOG}
_LONGEST_SHOWN = 300
# dbt and its packages clear a temporary table of such a name before they make it.
_SCRATCH_NAME = re.compile("__(dbt_)?tmp")
_ENFORCE_FOREIGN_KEYS = ("postgres", "duckdb")
# An edit is the start and end of a piece of SQL, and the text that takes its place.
_Edit = tuple[int, int, str]


class Refusal(Exception):
    def __init__(self, reason: str, statement: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.statement = statement

    def problem(self, sender: str, where: Where | None, fix: str) -> Problem:
        shown = " ".join(secrets.mask(self.statement).split())
        if len(shown) > _LONGEST_SHOWN:
            shown = f"{shown[:_LONGEST_SHOWN]} ..."
        return Problem(f"{sender} {secrets.mask(self.reason)}. This was not sent: {shown}", where, fix)


def matches(text: str, patterns: Iterable[str]) -> bool:
    """In a pattern `*` stands for any text. Case and the amount of white space do not count."""
    for pattern in patterns:
        literal_parts = map(re.escape, _plain(pattern).split("*"))
        if re.fullmatch(".*".join(literal_parts), _plain(text)):
            return True
    return False


def _plain(text: str) -> str:
    return " ".join(text.lower().split()).rstrip("; ")


@dataclass(frozen=True)
class Guard:
    """What may be written. With no review, nothing may."""

    reviews: tuple[Review, ...] = ()
    # Writes may go only to these databases, whose names are in lower case. None stands for any database.
    databases: frozenset[str] | None = None
    allowed: tuple[str, ...] = ()
    skipped_hooks: tuple[str, ...] = ()

    def owns(self, schema: str) -> bool:
        return any(review.owns(schema) for review in self.reviews)

    def objection(self, database: str, schema: str) -> str | None:
        """Why this schema may not be written to. An empty database is the connection's own."""
        if not self.owns(schema):
            return self.outside(schema)
        if database and self.databases is not None and database.lower() not in self.databases:
            return self.outside(f"{database}.{schema}")
        return None

    def outside(self, place: str) -> str:
        if not self.reviews:
            return f'writes to "{place}" in a check that may only read'
        return f'writes to "{place}", outside the review {self.reviews[0].name}'


@dataclass
class Verdict:
    """What to send in place of the SQL that was asked about."""

    sql: str
    # These statements are sent before `sql`. They make the stand-ins that it needs.
    first: list[str] = field(default_factory=list)
    # Each of these describes something that was left out of `sql`, and so is not checked.
    omissions: list[str] = field(default_factory=list)


class Judge:
    """It remembers what earlier statements made, since that decides what a later name means."""

    def __init__(self, warehouse: str) -> None:
        self.warehouse = warehouse
        self.functions = Functions(warehouse)
        self._streams = Streams()
        self._temporary: dict[str, set[str]] = {}
        self._views: set[tuple[str, ...]] = set()

    def learn_catalog(self, columns: list[str], rows: list[list[str]]) -> None:
        """Take in the answer to this warehouse's query in CATALOG_QUERIES."""
        if self.warehouse == "snowflake":
            self._streams.learn_catalog(dict(zip(columns, row, strict=True)) for row in rows)
        else:
            self.functions.learn_catalog(rows)

    def check(self, sql: str, guard: Guard, connection: str, stand_ins: StandIns | None = None) -> Verdict:
        """Raise a Refusal unless every statement of `sql` may be sent. A write to a stand-in moves into the review."""
        verdict = Verdict(sql)
        edits: set[_Edit] = set()
        temporary = self._temporary.setdefault(connection, set())
        for statement in tokens.statements(sql, self.warehouse):
            text = sql[statement.tokens[0].start : statement.tokens[-1].end]
            if matches(text, guard.allowed):
                continue
            changes = self._effects_of(statement, text)
            if stream := self._streams.used_up_by(statement, changes):
                raise Refusal(f"would use up the rows of the stream {stream}", text)
            if stand_ins:
                verdict.first += stand_ins.needed_by(statement, changes, sql)
            for effect in changes:
                if stand_ins and (table := stand_ins.written_by(effect, sql)):
                    edits.add((effect.name.start, effect.name.end, table.in_review))
                    effect = effect._replace(name=table.name_in_review)
                if reason := self._objection(effect, guard, temporary):
                    raise Refusal(reason, text)
                self._remember(effect, statement, temporary)
            if writer := self.functions.writer_among(_called(statement, changes, guard)):
                raise Refusal(f"calls {writer}(), which may write", text)
            if self.warehouse in _ENFORCE_FOREIGN_KEYS:
                self._leave_out_foreign_keys(statement, guard, verdict, edits)
        verdict.sql = _edited(sql, edits)
        verdict.first = list(dict.fromkeys(verdict.first))
        for preparation in verdict.first:
            self.check(preparation, guard, connection)
        return verdict

    def _effects_of(self, statement: Statement, text: str) -> list[Effect]:
        try:
            return effects.of(statement, self.warehouse)
        except Unknown:
            raise Refusal(UNKNOWN, text) from None

    def _objection(self, effect: Effect, guard: Guard, temporary: set[str]) -> str | None:
        *place, last = effect.name.parts
        if effect.action == "file":
            is_inside = ".." not in last and guard.owns(re.sub(r"\W", "_", last))
            return None if is_inside else guard.outside(f"the file {last}")
        if effect.action == "schema":
            return guard.objection(".".join(place), last)
        if effect.action == "rows" and self.warehouse == "postgres" and self._view_key(effect.name) in self._views:
            return f'writes through the view "{last}", which may lead to a live table'
        if self._is_temporary_place(place):
            return None
        if place:
            return guard.objection(".".join(place[:-1]), place[-1])
        # A plain CREATE takes no notice of a temporary table with the same name.
        is_temporary = effect.is_temporary or (last.lower() in temporary and effect.action not in CREATIONS)
        if is_temporary or (effect.action == "drop" and _SCRATCH_NAME.search(last.lower())):
            return None
        return f'writes to "{last}", which names no schema'

    def _is_temporary_place(self, place: list[str]) -> bool:
        own = {"postgres": ["pg_temp"], "duckdb": ["temp", "main"], "bigquery": ["_session"]}
        return [part.lower() for part in place] == own.get(self.warehouse)

    def _view_key(self, name: Name) -> tuple[str, ...]:
        return name.key[-1:] if self._is_temporary_place(list(name.parts[:-1])) else name.key[-2:]

    def _remember(self, effect: Effect, statement: Statement, temporary: set[str]) -> None:
        self._streams.note(statement, effect)
        last = effect.name.parts[-1]
        key = self._view_key(effect.name)
        if effect.is_temporary and len(key) == 1 and effect.action != "function":
            temporary.add(last.lower())
        if effect.action == "drop" and len(key) == 1:
            temporary.discard(last.lower())
        elif effect.action == "view":
            self._views.add(key)
        elif effect.action == "table" and len(key) > 1 and not statement.following("if", "not", "exists"):
            self._views.discard(key)
        elif effect.action == "function" and self.warehouse == "postgres":
            self.functions.learn_definition(last, statement)
        elif effect.new_name:
            if key in self._views:
                self._views.add(self._view_key(effect.new_name))
            else:
                self._views.discard(self._view_key(effect.new_name))
            if len(key) == 1:
                temporary.discard(last.lower())
                temporary.add(effect.new_name.parts[-1].lower())

    def _leave_out_foreign_keys(self, statement: Statement, guard: Guard, verdict: Verdict, edits: set[_Edit]) -> None:
        """A foreign key to a live table would stop production from deleting that table's rows."""
        for table, start, end in definitions.foreign_keys(statement):
            if len(table.parts) == 1 or not guard.owns(table.parts[-2]):
                edits.add((start, end, "check (true)"))
                verdict.omissions.append(f"its foreign key to {'.'.join(table.parts)} leads outside the review")


def _edited(sql: str, edits: set[_Edit]) -> str:
    # The last edit goes first, so that the positions of the others stay true.
    for start, end, replacement in sorted(edits, reverse=True):
        sql = sql[:start] + replacement + sql[end:]
    return sql


def _called(statement: Statement, changes: list[Effect], guard: Guard) -> Iterator[str]:
    """The functions that a statement may run, less those that move one of the review's own sequences."""
    if statement[0] in ("drop", "grant", "revoke", "comment") or any(effect.action == "function" for effect in changes):
        return
    # The brackets after the table that is written hold its columns.
    ends_of_tables = {effect.name.end for effect in changes}
    for name, position in functions.calls(statement):
        # This takes the schema out of a first argument such as 'schema.sequence'.
        sequence = re.fullmatch(r"""'(?:.*\.)?"?(\w+)"?\.[^.]+'""", statement[position + 2])
        is_own_sequence = name in ("nextval", "setval") and sequence and guard.owns(sequence[1])
        if not is_own_sequence and statement.tokens[position].end not in ends_of_tables:
            yield name
