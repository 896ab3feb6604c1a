"""How messages, errors and results look."""

import logging
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from dagship import log, secrets
from dagship.errors import Problem, Where
from dagship.secrets import quoting

_MOST_PROBLEMS = 100
_COLOURS = {"passed": "green", "failed": "red", "skipped": "yellow"}
# Paths are shown from the project's folder, once that is known.
root = Path.cwd()


def shown(where: Where) -> str:
    path = where.path.relative_to(root) if where.path.is_relative_to(root) else where.path
    return f"{path}:{where.line}" if where.line else str(path)


def describe(problem: Problem, label: str = "") -> str:
    problem = quoting.masked(problem)
    message = label + problem.message.replace("\n", "\n    ")
    lines = [f"{shown(problem.where)}: {message}" if problem.where else message]
    if problem.where and (source := quoting.source_line(problem.where)):
        printable = "".join(char if char.isprintable() else " " for char in source[:200])
        lines.append(f"{problem.where.line:5} | {printable}")
    if problem.fix:
        lines.append(f"  {problem.fix}")
    return "\n".join(lines)


def problems(all_problems: Sequence[Problem]) -> None:
    sys.stdout.flush()
    for problem in all_problems[:_MOST_PROBLEMS]:
        print(describe(problem), file=sys.stderr)
    if len(all_problems) > _MOST_PROBLEMS:
        print(f"and {len(all_problems) - _MOST_PROBLEMS:,} more", file=sys.stderr)


class _Handler(logging.Handler):
    """Messages go to stdout. A warning goes to stderr, and only once, though several stages may give it."""

    def __init__(self) -> None:
        super().__init__()
        self.warned: set[Problem] = set()

    def emit(self, record: logging.LogRecord) -> None:
        problem = getattr(record, "problem", None)
        if problem is None:
            print(quoting.message(record.getMessage()), flush=True)
        elif problem not in self.warned:
            self.warned.add(problem)
            print(describe(problem, "warning: "), file=sys.stderr, flush=True)


def start(project_dir: Path) -> None:
    global root
    root = project_dir.resolve()
    secrets.remember_environment()
    log.logger.handlers = [_Handler()]
    log.logger.propagate = False
    log.logger.setLevel(logging.DEBUG if os.environ.get("DAGSHIP_DEBUG") else logging.INFO)


def table(rows: Iterable[tuple[str, str, str, str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    grid = Table(
        "Stage", "Result", Column("Time", justify="right"), Column("Detail", overflow="fold"), box=box.SIMPLE_HEAD
    )
    for stage, result, time, detail in rows:
        grid.add_row(stage, Text(result, _COLOURS.get(result, "")), time, Text(quoting.message(detail)))
    console = Console(width=None if sys.stdout.isatty() else 200)
    with console.capture() as drawn:
        console.print(grid)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))
