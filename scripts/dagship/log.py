"""Messages, warnings and progress from the code below the CLI. The CLI decides how a message looks."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dagship.errors import Problem, Where

logger = logging.getLogger("dagship")


def say(message: str) -> None:
    logger.info("%s", message)


def warn(message: str, where: Where | None = None, fix: str = "") -> None:
    logger.warning("%s", message, extra={"problem": Problem(message, where, fix)})


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """A bar on a terminal, one line anywhere else. Yields the function that advances it."""
    if not sys.stderr.isatty() or not total:
        if total:
            say(title)
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task(title, total=total)
        yield lambda: bar.advance(task)
