"""What a review renders differently from the environment itself: its schemas, and perhaps its target's name."""

import re
from collections.abc import Collection

from dagship.engines.dbt.compiler import Compiler
from dagship.errors import Where
from dagship.results import Result

_READS_NAME = re.compile(rb"""\btarget\s*(\.\s*(target_)?name\b|(\[|\.\s*get\s*\()\s*["'](target_)?name["'])""")
_SCHEMA = rb"\b(this|target|model)\.(schema|dataset)\b(\s*\|\s*\w+|\.(lower|upper)\(\))*"
_COMPARISON = rb"\s*(==|!=|\b(not\s+)?in\b)\s*"
# Jinja that compares a schema with a text, as `{% if this.schema == 'marts' %}` does.
_COMPARES_SCHEMA = re.compile(
    rb"\{[{%][^}]*?("
    + (_SCHEMA + rb"(" + _COMPARISON + rb"""[(\[]?\s*["']|\.(starts|ends)with\()""")
    + rb"|"
    + (rb"""["']""" + _COMPARISON + _SCHEMA)
    + rb")"
)
_NAMING_MACRO = re.compile(rb"\{%[-+]?\s*macro\s+(\w+__)?generate_\w+_name\w*\s*\(.*?endmacro", re.DOTALL)


def target_name(compiler: Compiler) -> str:
    """In production a review keeps the target's name, because it has to check the SQL that is written for that name."""
    settings = compiler.settings
    if settings.dbt.review_target and not settings.is_production:
        return settings.dbt.review_target
    return compiler.profile.target


def unchecked(compiler: Compiler, built: Collection[str]) -> list[Result]:
    """Return a result for each of the project's files whose Jinja can take another branch in a review."""
    reasons = {_COMPARES_SCHEMA: "it goes by the name of its schema, which is another in a review"}
    own_name, name_in_reviews = compiler.profile.target, target_name(compiler)
    if name_in_reviews != own_name:
        reasons[_READS_NAME] = f'it reads target.name, which review_target makes "{name_in_reviews}", not "{own_name}"'
    nodes = compiler.compiled.manifest.nodes
    not_built = {node.original_file_path for key, node in nodes.items() if node.is_built and key not in built}
    results = []
    for path, text in compiler.sources.items():
        if path in not_built or not (b"target" in text or b".schema" in text):
            continue
        # A naming macro is meant to differ. Its lines stay, so that the lines after it keep their numbers.
        rest = _NAMING_MACRO.sub(lambda macro: b"\n" * macro[0].count(b"\n"), text)
        for pattern, reason in reasons.items():
            if match := pattern.search(rest):
                where = Where(compiler.settings.root / path, rest.count(b"\n", 0, match.end()) + 1)
                results.append(Result(f"part of {path}", "unchecked", where, reason))
                break
    return results
