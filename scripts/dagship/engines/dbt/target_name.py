"""A review under `review_target` does not render the SQL that is written for the environment's own target."""

import re

from dagship.engines.dbt.compiler import Compiler
from dagship.errors import Where
from dagship.results import Result

_READS_NAME = re.compile(rb"""\btarget\s*(\.\s*(target_)?name\b|(\[|\.\s*get\s*\()\s*["'](target_)?name["'])""")
_NAMING_MACRO = re.compile(rb"\{%[-+]?\s*macro\s+(\w+__)?generate_\w+_name\w*\s*\(.*?endmacro", re.DOTALL)


def in_reviews(compiler: Compiler) -> str:
    """In production a review keeps the target's name, because it has to check the SQL that is written for that name."""
    settings = compiler.settings
    if settings.is_production:
        return compiler.profile.target
    return settings.dbt.review_target or compiler.profile.target


def unchecked(compiler: Compiler) -> list[Result]:
    """Return a result for each of the project's files that reads the name outside a naming macro."""
    own_name = compiler.profile.target
    name_in_reviews = in_reviews(compiler)
    if name_in_reviews == own_name:
        return []
    message = f'it reads target.name, which review_target makes "{name_in_reviews}" instead of "{own_name}"'
    results = []
    for path, text in compiler.sources.items():
        # The macro's lines stay, so that the lines after it keep their numbers.
        rest = _NAMING_MACRO.sub(lambda macro: b"\n" * macro[0].count(b"\n"), text)
        if match := _READS_NAME.search(rest):
            where = Where(compiler.settings.root / path, rest.count(b"\n", 0, match.start()) + 1)
            results.append(Result(f"part of {path}", "unchecked", where, message))
    return results
