"""Listing and dropping a review's schemas."""

from collections.abc import Iterable
from dataclasses import replace

from dagship.engines.dbt import own_macros
from dagship.engines.dbt.target import Target
from dagship.engines.guard.judge import Guard
from dagship.engines.review import Review


def review_schemas(target: Target, databases: Iterable[str]) -> list[str]:
    """Return the schemas that are named like those of some review."""
    return _visit_schemas(target, (), databases, "seen")


def drop(target: Target, owners: Iterable[Review], databases: Iterable[str]) -> list[str]:
    return _visit_schemas(target, owners, databases, "dropped")


def _visit_schemas(target: Target, owners: Iterable[Review], databases: Iterable[str], label: str) -> list[str]:
    """Drop what `owners` own, and return the schemas that the macro reports under `label`."""
    guard = Guard(tuple(owners))
    arguments = {"names": [review.name for review in guard.reviews], "databases": sorted(databases)}
    schemas = []
    for text in own_macros.call(replace(target, guard=guard), ("teardown",), "drop_review", arguments):
        reported, _, schema = text.partition(" ")
        if reported == label:
            schemas.append(schema)
    return schemas
