"""Functions that can write, which makes a query that calls one more than a read."""

import re
from collections.abc import Iterable, Iterator

from dagship.engines.guard import tokens
from dagship.engines.guard.tokens import Statement, Token

_BUILT_IN = {
    "postgres": re.compile(
        r"setval|nextval|lo_(?!get|open|close)\w+|lowrite|dblink\w*|(query|cursor)_to_xml\w*|ts_stat"
        r"|pg_(terminate|cancel|reload|rotate|switch|promote|notify|create|drop|copy|import|backup|file|log|logical"
        r"|replication|stat_reset|wal_replay)(_\w+)?"
    ),
    "duckdb": re.compile(
        r"nextval|(postgres|mysql|sqlite|odbc)_execute|dbgen|dsdgen|enable_logging|json_execute_serialized_sql"
        r"|ducklake_(?!snapshots|table_|list_|options)\w+"
    ),
    "snowflake": re.compile(r"system\$(?!typeof|clustering_|get_|current_|last_|stream_has_data|explain_|wait)\w+"),
}
_WRITING_WORDS = frozenset(
    """insert update delete merge truncate create drop alter grant revoke copy call execute refresh notify""".split()
)
# Only in PostgreSQL can a function that a user has defined change tables.
POSTGRES_CATALOG = """
select p.proname, l.lanname, p.provolatile, case when p.prosrc = '' then pg_get_functiondef(p.oid) else p.prosrc end
from pg_proc p
join pg_language l on l.oid = p.prolang
join pg_namespace n on n.oid = p.pronamespace
left join pg_depend d on d.classid = 'pg_proc'::regclass and d.objid = p.oid and d.deptype = 'e'
left join pg_extension e on e.oid = d.refobjid
where n.nspname not in ('pg_catalog', 'information_schema') and p.prokind = 'f' and l.lanname <> 'internal'
  and p.prorettype <> 'trigger'::regtype
  and (p.provolatile = 'v' or (e.oid is null and l.lanname in ('sql', 'plpgsql')))
  and not (l.lanname = 'c' and coalesce(e.extname, '') ~ '^(uuid-ossp|pgcrypto|tablefunc|postgis.*)$')
"""


def calls(statement: Statement) -> Iterator[tuple[str, int]]:
    """Each name that brackets follow, and its position."""
    for position, following in enumerate(statement.texts[1:]):
        if following == "(" and (token := statement.tokens[position]).kind in ("word", "quoted"):
            yield token.text.strip('"').lower(), position


def _unquoted(string: str) -> str:
    """The content of a string of PostgreSQL, which stands in single quotes or between two dollar tags."""
    if string.startswith("$"):
        after_opening_tag = string.split("$", 2)[2]
        return after_opening_tag.rsplit("$", 2)[0]
    if string[0] in "eE":
        # After this prefix a backslash escapes the next character, and some letters then stand for white space.
        string = re.sub(r"\\(.)", lambda escape: " " if escape[1] in "bfnrt" else escape[1], string[1:])
    return string[1:-1].replace("''", "'")


class Functions:
    """They are known by their bare names, since the search path decides which one a call means."""

    def __init__(self, warehouse: str) -> None:
        self._built_in = _BUILT_IN.get(warehouse)
        self._writers: set[str] = set()
        self._calls_of: dict[str, set[str]] = {}

    def learn_catalog(self, rows: Iterable[list[str]]) -> None:
        for name, language, volatility, source in rows:
            body = tokens.read(source, "postgres")
            # A body in standard SQL is given as the whole CREATE statement.
            if source.startswith("CREATE OR REPLACE FUNCTION"):
                body = body[3:]
            self._learn(name, language, body, is_volatile=volatility == "v")

    def learn_definition(self, name: str, statement: Statement) -> None:
        """Take in a function that a CREATE FUNCTION of PostgreSQL defines."""
        body = [token for token in statement.tokens[3:] if token.kind != "string"]
        for token in statement.tokens:
            if token.kind == "string":
                body += tokens.read(_unquoted(token.text), "postgres")
        after_language = statement.following("language")
        language = statement[after_language[0]].strip("'") if after_language else "sql"
        # BEGIN ATOMIC goes on in the statements that follow, where calls are not tied to this function.
        if "atomic" in statement.texts:
            language = ""
        self._learn(name, language, body, is_volatile={"stable", "immutable"}.isdisjoint(statement.texts))

    def _learn(self, name: str, language: str, tokens_of_body: list[Token], *, is_volatile: bool) -> None:
        """PostgreSQL lets no other kind of function write, except through a volatile one."""
        body = Statement(tokens_of_body)
        if is_volatile and (language not in ("sql", "plpgsql") or _WRITING_WORDS.intersection(body.texts)):
            self._writers.add(name.lower())
        self._calls_of.setdefault(name.lower(), set()).update(name for name, _ in calls(body))

    def writer_among(self, names: Iterable[str]) -> str | None:
        """One of these functions, or of those that they call, that may write."""
        called = sorted(set(names))
        # The list grows during the loop, by what each function calls.
        for name in called:
            if name in self._writers or (self._built_in and self._built_in.fullmatch(name)):
                return name
            called += sorted(self._calls_of.get(name, set()).difference(called))
        return None
