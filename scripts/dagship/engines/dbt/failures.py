"""dbt's failures as errors with a file, a line and the right exit code."""

import re
from pathlib import Path

from dagship import files
from dagship.engines.dbt import events
from dagship.engines.dbt.events import Answer
from dagship.errors import BadInput, DagshipError, ServiceFailed, Where

# This matches the colours and the time that dbt adds to a line on the console.
NOISE = re.compile(r"\x1b\[[0-9;]*m|^\d\d:\d\d:\d\d  ", re.MULTILINE)
# dbt names the file at fault either in brackets or after one of a few phrases.
_FILE = re.compile(
    r"\(([^()\n]+\.(?:sql|ya?ml|py|csv|md))\)"
    r"|(?:reading \w+:|given in|in file|from path|these files:\s+-) ([^\s'\"]+\.(?:ya?ml|sql))"
)
# These words show that a warehouse or a network failed, and not the project.
_SERVICE = re.compile(
    r"Database Error|IO Error|External connection|[Cc]onnection (refused|to server|Error)|Failed to connect"
    r"|Max retries|Error checking out|unable to access|RefreshError|timed out|credentials were not found"
)
# In a traceback, the first line that is not indented names the exception.
_UNCAUGHT = re.compile(r"^Traceback \(most recent call last\):\n(?:[ \t].*\n)+(.+)", re.MULTILINE)


def cannot_start(cause: str) -> BadInput:
    return BadInput(
        f"dbt does not start: {cause}",
        fix="Install dbt on a Python that it supports, or set dbt_version in dbt.yml to have that done.",
    )


def of_command(answer: Answer, root: Path, fallback: Where) -> DagshipError:
    """Return the error for a dbt that stopped before it ran any node."""
    if errors := answer.texts(events.ERROR, "exc"):
        lines = _lines(errors[0])[:12]
    elif crashes := _UNCAUGHT.findall(answer.output):
        return cannot_start(crashes[-1])
    else:
        lines = _lines(answer.output)[-6:]
    if not lines:
        ending = f"was ended by signal {-answer.code}" if answer.code < 0 else f"exited with {answer.code}"
        return ServiceFailed(f"dbt {ending} and gave no reason", fix="Check that the machine has enough memory.")
    message = "dbt: " + "\n".join(lines)
    text = NOISE.sub("", errors[0]) if errors else message
    return _classified(message, text, root, fallback)


def _classified(message: str, text: str, root: Path, fallback: Where) -> DagshipError:
    """`message` is what the user will read. `text` is searched for the kind of failure and for its place."""
    if _SERVICE.search(text):
        return ServiceFailed(message, fix="Check the connection's settings and credentials.")
    if match := _FILE.search(text):
        name = match[1] or match[2]
        paths = [root / name] if (root / name).is_file() else sorted(root.glob(f"*/{name}"))
        return BadInput(message, line_of(paths[0], text) if paths else fallback)
    if adapter := re.search(r"Could not find adapter type (\w+)", text):
        return BadInput(message, fallback, f"Run `pip install dbt-{adapter[1]}`, or set dbt_version in dbt.yml.")
    if re.search("profile", text, re.IGNORECASE):
        return BadInput(message, fallback)
    return BadInput(message, Where(root / "dbt_project.yml"))


def _lines(text: str) -> list[str]:
    return [line.strip() for line in NOISE.sub("", text).splitlines() if line.strip()]


def line_of(path: Path, message: str, *names: str) -> Where:
    """Find the line that a message names or quotes. A warehouse's numbers are no use: they count compiled SQL."""
    if number := re.search(r"(?:^\s+|near )line (\d+)$", message, re.MULTILINE):
        return Where(path, int(number[1]))
    clues = [clue.strip(". ") for clue in re.findall(r"LINE \d+: (.{4,})", message)]
    clues += re.findall(r"""(?:named|name:|[Cc]olumn|near|provided:) ['"]?([\w.]+)""", message)
    return files.line_with(path, (*clues, *names))
