"""What each forge reads in a job's log."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dagship import log
from dagship.forge.job import Job


@contextmanager
def folded(job: Job, title: str) -> Iterator[None]:
    name = re.sub(r"\W", "_", title)
    if job.forge == "gitlab":
        log.say(f"\x1b[0Ksection_start:{int(time.time())}:{name}[collapsed=true]\r\x1b[0K{title}")
    elif job.forge == "github":
        log.say(f"::group::{title}")
    try:
        yield
    finally:
        if job.forge == "gitlab":
            log.say(f"\x1b[0Ksection_end:{int(time.time())}:{name}\r\x1b[0K")
        elif job.forge == "github":
            log.say("::endgroup::")


def annotation(message: str, file: str, line: int) -> str:
    """A GitHub workflow command."""

    def escaped(text: str, special: str) -> str:
        return re.sub(f"[%\r\n{special}]", lambda match: f"%{ord(match[0]):02X}", text)

    place = f" file={escaped(file, ':,')},line={max(line, 1)}" if file else ""
    return f"::error{place}::{escaped(message, '')}"
