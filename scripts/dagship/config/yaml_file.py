"""The one reader of YAML files."""

import os
import re
from pathlib import Path

import yaml

from dagship import files
from dagship.config.tree import Map
from dagship.config.yaml_builder import MAX_BYTES, Builder, needs_quotes
from dagship.errors import BadInput, Problem, Where

SUFFIXES = (".yml", ".yaml")

# People type `schedule: @daily` and `schedule: */5 * * * *`, which is not valid YAML. `load` adds the quotes.
_BARE_SCHEDULE = re.compile(r"(?P<key>[\s-]*\w+ *: +)(?P<value>@\w+|\*[\d/]*( +[^\s#']+){4,6})(?P<rest>\s*(#.*)?)")
_MOST_BARE_SCHEDULES = 200
_MOST_SUSPECTS = 20


def find(folder: Path, stem: str) -> Path | None:
    """The file `<stem>.yml` or `<stem>.yaml`."""
    candidates = [folder / (stem + suffix) for suffix in SUFFIXES]
    existing = [path for path in candidates if path.is_file()]
    if len(existing) > 1:
        raise both_suffixes(existing[1])
    return existing[0] if existing else None


def both_suffixes(path: Path) -> BadInput:
    return BadInput(f"both {path.stem}.yml and {path.stem}.yaml exist", Where(path), "Keep one of them.")


def load(path: Path) -> Map:
    """A file whose top level is a mapping. An empty or comment-only file is an empty one."""
    if os.path.getsize(path) > MAX_BYTES:
        raise BadInput(f"the file is larger than {MAX_BYTES >> 20} MiB", Where(path, 0), "Split it.")
    text = files.read_text(path)
    for _ in range(_MOST_BARE_SCHEDULES):
        try:
            return Builder(path).build(text)
        except yaml.MarkedYAMLError as error:
            lines = text.split("\n")
            index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
            match = _BARE_SCHEDULE.fullmatch(lines[index])
            if not match:
                raise _explain(error, Where(path, index + 1), lines) from None
            lines[index] = "{key}'{value}'{rest}".format(**match.groupdict())
            text = "\n".join(lines)
        except yaml.reader.ReaderError as error:
            line = text.encode()[: error.position].count(b"\n") + 1
            raise BadInput("the file holds a control character", Where(path, line), "Remove it.") from None
    raise BadInput("too many schedules without quotes", Where(path), "Put each schedule in quotes.")


def try_load(path: Path, problems: list[Problem]) -> Map | None:
    try:
        return load(path)
    except BadInput as error:
        problems += error.problems
        return None


def _explain(error: yaml.MarkedYAMLError, where: Where, lines: list[str]) -> BadInput:
    line = lines[where.line - 1]
    indentation = line.removesuffix(line.lstrip())
    if "\t" in indentation:
        return BadInput("a tab is used for indentation", where, "Indent with spaces.")
    if number := _line_of_no_break_space(where, lines):
        at = Where(where.path, number)
        return BadInput("a no-break space stands where YAML needs a space", at, "Type a plain space.")
    if re.search(r"[:-] +\{[{%]", line):
        return needs_quotes(where)
    # The parser misses a closing quote, bracket or colon only later, so the line to show is where it began to look.
    opened = error.context_mark
    if opened and re.search("quoted|flow|simple key", error.context or ""):
        where = Where(where.path, opened.line + 1)
    message = f"not valid YAML: {error.problem}"
    if error.context:
        message += f" {error.context}"
    return BadInput(message, where, "Check the indentation, and put text that holds : # @ * or brackets in quotes.")


def _line_of_no_break_space(where: Where, lines: list[str]) -> int | None:
    """The line of the no-break space that caused the error at `where`, if one did.

    The parser reads on past such a space and fails later. One inside text is harmless, so the lines that have one are
    mended from the error upward, until the error goes away.
    """
    suspects = [index for index, line in enumerate(lines[: where.line]) if "\xa0" in line]
    mended = list(lines)
    for index in suspects[::-1][:_MOST_SUSPECTS]:
        mended[index] = lines[index].replace("\xa0", " ")
        try:
            Builder(where.path).build("\n".join(mended))
        except yaml.MarkedYAMLError as error:
            if not error.problem_mark or error.problem_mark.line < where.line:
                continue
        except (BadInput, yaml.YAMLError):
            pass
        return index + 1
    return None
