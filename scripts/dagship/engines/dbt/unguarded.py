"""For a dbt in which no guard can be placed: the project passes only if it has no SQL besides its queries."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from dagship import order
from dagship.engines.dbt import manifest
from dagship.engines.dbt.manifest import Config, Manifest
from dagship.engines.guard.judge import Guard, Refusal, matches
from dagship.errors import Refused

_SENDS = re.compile(r"\b(run_query|statement|adapter\.(execute|add_query))\s*\(")
_WRITING_WORDS = "insert|update|delete|merge|truncate|create|drop|alter|grant|revoke|copy|unload|export|execute"
_WRITES = re.compile(rf"(?<![.\w])({_WRITING_WORDS}|into|call(?!\s+statement))\s", re.IGNORECASE)
_WRITING_METHOD = re.compile(
    r"\b(adapter|dbt)\.(drop|create|rename|truncate|alter|update|expand|copy|load|upload|grant|store|submit)_"
    r"|(?<![.\w])(drop|create|rename|truncate)_(relation|schema)\w*\s*\("
)
_SECOND_STATEMENT = re.compile(rf";\s*({_WRITING_WORDS}|call)\s", re.IGNORECASE)
_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
_MOST_LISTED = 10
_FIX = (
    "Statements are checked in dbt 1 on BigQuery, Snowflake, PostgreSQL and DuckDB, where dbt lies in a virtual "
    "environment: dbt_version in dbt.yml installs one. Otherwise list this text under review_allow."
)


class _Uses(Struct):
    macros: list[str] = []


class _Code(Struct):
    """This is a node or a macro, with the fields that hold its code."""

    name: str
    package_name: str
    raw_code: str = ""
    macro_sql: str = ""
    language: str = "sql"
    config: Config = field(default_factory=Config)
    depends_on: _Uses = field(default_factory=_Uses)


class _File(Struct):
    nodes: dict[str, _Code]
    macros: dict[str, _Code]


def require_plain(path: Path, graph: Manifest, guard: Guard, *, is_building: bool) -> None:
    """Without `is_building` the nodes are only rendered, so their hooks and materializations do not run."""
    file = manifest.decode(path, _File)
    built_in = {"dbt", f"dbt_{graph.metadata.adapter_type}", "dbt_postgres", "dbt_spark"}
    macros = {key: macro for key, macro in file.macros.items() if macro.package_name not in built_in}
    calls = {key: macros[key].depends_on.macros if key in macros else [] for key in file.macros}
    problems = []
    for key, node in file.nodes.items():
        if key not in graph.nodes:
            continue
        for text in _unproved(key, node, macros, calls, is_building):
            if not matches(text, guard.allowed):
                refusal = Refusal("has code that cannot be checked in this dbt", text)
                problems.append(refusal.problem(key, graph.where(graph.nodes[key]), _FIX))
    Refused.raise_all(problems[:_MOST_LISTED])


def _unproved(
    key: str, node: _Code, macros: dict[str, _Code], calls: dict[str, list[str]], is_building: bool
) -> Iterator[str]:
    """Yield a text for each part of the node that may write. review_allow is matched against these texts."""
    config = node.config
    if is_building:
        hooks = [hook["sql"] if isinstance(hook, dict) else hook for hook in config.pre_hook + config.post_hook]
        yield from filter(str.strip, [*hooks, config.sql_header or ""])
        if key.startswith("operation."):
            yield node.raw_code
            return
        if node.language == "python":
            yield f"python {key}"
        for macro in macros.values():
            if macro.name.startswith(f"materialization_{config.materialized}_"):
                yield f"materialization {config.materialized}"
    if _SECOND_STATEMENT.search(node.raw_code):
        yield f"statements of {key}"
    texts = [macros[name].macro_sql for name in order.reach(calls, node.depends_on.macros) if name in macros]
    code = _COMMENT.sub("", "\n".join([node.raw_code, *texts]))
    if _WRITING_METHOD.search(code) or (_SENDS.search(code) and _WRITES.search(code)):
        yield f"macros of {key}"
