"""lineage.html: one file that needs no network."""

import json
from collections.abc import Sequence
from pathlib import Path

from dagship.graph.lineage import Item

_PAGE = Path(__file__).with_name("page")


def render(items: Sequence[Item], title: str, root: Path) -> str:
    position = {item.id: index for index, item in enumerate(items)}
    nodes = [
        {
            "name": item.name,
            "kind": item.kind,
            "folder": item.folder,
            "dags": item.dags,
            "parents": sorted({position[parent] for parent in item.parents}),
            "file": str(item.where.path).removeprefix(f"{root}/") if item.where else "",
            "config": item.config,
            "sql": item.sql,
        }
        for item in items
    ]
    # Without a literal <, no text can end the script element that holds the data.
    data = json.dumps({"title": title, "nodes": nodes}, default=str, separators=(",", ":")).replace("<", "\\u003c")
    style, layout, script, page = (
        (_PAGE / name).read_text(encoding="utf-8") for name in ("style.css", "layout.js", "view.js", "page.html")
    )
    return page.replace("/*STYLE*/", style).replace("/*SCRIPT*/", layout + script).replace("/*DATA*/", data)
