"""What an engine's reader gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from dagship.graph.lineage import Item
from dagship.graph.model import Dag


@dataclass(frozen=True)
class Piece:
    dags: list[Dag] = field(default_factory=list)
    # This is called only for the lineage page, and where YAML tasks may refer to the engine's nodes.
    items: Callable[[], list[Item]] = list
    # For a task outside the engine, the nodes that it fills.
    loads: Mapping[str, Sequence[str]] = field(default_factory=dict)
