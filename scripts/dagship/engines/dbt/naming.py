"""The check that every node which dbt writes has a database, a schema and a name to be written to."""

import re
from collections import defaultdict
from collections.abc import Iterator

from dagship.config.settings import Settings
from dagship.engines.dbt import flags, isolation
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.engines.dbt.project import DbtProject
from dagship.errors import BadInput, Problem, Where, count

# Other warehouses, such as Spark and ClickHouse, have no level above the schema.
_WITH_DATABASES = frozenset(
    "athena bigquery duckdb fabric postgres redshift snowflake sqlserver synapse trino vertica".split()
)


def check(manifest: Manifest, project: DbtProject | None, target: str | None, settings: Settings) -> None:
    """dbt parses such a project without a word, and fails or writes to "None" when it builds."""
    stores_all_failures = _stores_all_failures(settings, project)
    # One problem is reported for each part of the name and each package, since one macro names all its nodes.
    unnamed: defaultdict[tuple[str, str], list[tuple[Node, str]]] = defaultdict(list)
    for node in manifest.nodes.values():
        if isolation.is_written(node, stores_all_failures):
            for part, value in _unusable_parts(node, manifest.metadata.adapter_type):
                unnamed[part, node.package_name].append((node, value))
    problems = []
    for part, package in sorted(unnamed):
        (node, value), *others = unnamed[part, package]
        subject = node.unique_id
        if others:
            subject += f" and {count(len(others), 'more node')}"
        macro = _definition(project, package, f"generate_{part}_name") if project else None
        for_target = f' for the target "{target}"' if target else ""
        if macro:
            fix = (
                f"Let generate_{part}_name return a name{for_target}, or set `target` in dbt.yml to one that it knows."
            )
        else:
            fix = f"Give a {part}{for_target} in the node's config or in the profile."
        message = f"the {part} of {subject} is " + ('"None"' if value else "empty")
        problems.append(Problem(message, macro or manifest.where(node), fix))
    BadInput.raise_all(problems)


def _stores_all_failures(settings: Settings, project: DbtProject | None) -> bool:
    """Tell whether the tasks store the failures of tests that do not say so themselves."""
    switches = [settings.task_envs.get(name) for name in flags.STORE_FAILURES]
    if project:
        switches.append(project.flags.get("store_failures"))
    cosmos = settings.cosmos.operator_args
    is_passed = cosmos is not None and "--store-failures" in cosmos.dbt_cmd_flags
    return is_passed or any(map(flags.is_on, switches))


def _unusable_parts(node: Node, adapter: str | None) -> Iterator[tuple[str, str]]:
    is_needed = {
        "database": adapter in _WITH_DATABASES,
        "schema": True,
        # A manifest that was cut down by hand may leave out aliases, but one that names relations has them all.
        "alias": node.alias is not None or node.relation_name is not None,
    }
    for part, needed in is_needed.items():
        value = (getattr(node, part) or "").strip()
        # Jinja writes a missing value as "None".
        if value == "None" or (needed and not value):
            yield part, value


def _definition(project: DbtProject, package: str, macro: str) -> Where | None:
    """dbt names a package's nodes with the package's own macro if it has one, and else with the project's."""
    packages = [each for each in project.installed_packages().values() if each.name == package]
    opening = re.compile(rf"\{{%[-+]?\s*macro\s+(\w+__)?{macro}\s*\(".encode())
    for owner in (*packages, project):
        for name, data in owner.sources().items():
            if name.endswith(".sql") and (match := opening.search(data)):
                return Where(owner.root / name, data.count(b"\n", 0, match.start()) + 1)
    return None
