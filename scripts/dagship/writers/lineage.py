"""lineage.html: one file that needs no network."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dagship.graph.lineage import Item

_PAGE = Path(__file__).with_name("page")


def render(items: Sequence[Item], title: str, root: Path) -> str:
    position = {item.id: index for index, item in enumerate(items)}
    nodes = [_node(item, position, root) for item in items]
    # Without a literal <, no text can end the script element that holds the data.
    data = json.dumps({"title": title, "nodes": nodes}, default=str, separators=(",", ":")).replace("<", "\\u003c")
    page = _read("page.html").replace("/*STYLE*/", _read("style.css"))
    page = page.replace("/*SCRIPT*/", _read("layout.js") + _read("view.js"))
    return page.replace("/*DATA*/", data)


def _node(item: Item, position: Mapping[str, int], root: Path) -> dict[str, Any]:
    return {
        "name": item.name,
        "kind": item.kind,
        "folder": item.folder,
        "dags": item.dags,
        "parents": sorted({position[parent] for parent in item.parents}),
        "file": str(item.where.path).removeprefix(f"{root}/") if item.where else "",
        "config": item.config,
        "sql": item.sql,
    }


def _read(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")
