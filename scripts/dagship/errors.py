"""What can go wrong, where it is, and the exit code for each kind."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class Where(NamedTuple):
    path: Path
    # Lines count from 1. A 0 stands for the file or folder as a whole.
    line: int = 1


class Problem(NamedTuple):
    message: str
    where: Where | None = None
    fix: str = ""


class DagshipError(Exception):
    exit_code: int

    def __init__(self, message: str, where: Where | None = None, fix: str = "") -> None:
        super().__init__(message)
        self.problems = [Problem(message, where, fix)]

    @classmethod
    def raise_all(cls, problems: Iterable[Problem]) -> None:
        """Raise one error that carries every problem, if there are any."""
        distinct = list(dict.fromkeys(problems))
        if distinct:
            error = cls("; ".join(problem.message for problem in distinct))
            error.problems = distinct
            raise error


class CheckFailed(DagshipError):
    exit_code = 1


class BadInput(DagshipError):
    exit_code = 2


class ServiceFailed(DagshipError):
    exit_code = 3


class Refused(DagshipError):
    exit_code = 4


@contextmanager
def collect(problems: list[Problem]) -> Iterator[None]:
    """Note bad input and go on, so that one run shows every mistake."""
    try:
        yield
    except BadInput as error:
        problems.extend(error.problems)


def closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that is most like `name`. Its likeness, from 0 to 1, must reach `cutoff`."""
    from difflib import get_close_matches

    close = get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return close[0] if close else None


def mistyped(name: str, known: Iterable[str]) -> str | None:
    """The known name of which `name` is probably a typing mistake. This is stricter than `closest`."""
    of_similar_length = [other for other in known if abs(len(other) - len(name)) <= 2]
    return closest(name, of_similar_length, cutoff=0.76)


def did_you_mean(meant: str | None) -> str:
    return "" if meant is None else f'Did you mean "{meant}"?'


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A "Did you mean" sentence, or nothing where no known name is close."""
    return did_you_mean(closest(name, known, cutoff))


def typo_hint(name: str, known: Iterable[str]) -> str:
    """As `nearest`, for places where other names are allowed too: only a likely typing mistake counts."""
    return did_you_mean(mistyped(name, known))


def some(names: Iterable[str], most: int = 5) -> str:
    """A list short enough for one line of a message."""
    listed = sorted(names)
    text = ", ".join(listed[:most])
    if len(listed) > most:
        text += f" and {len(listed) - most} more"
    return text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def missing_extra(extra: str, purpose: str) -> BadInput:
    """dagship is on no package index, so the command names the libraries and not `dagship[extra]`."""
    from importlib.metadata import requires

    wanted = []
    for requirement in requires("dagship") or ():
        # A requirement of an extra reads like `boto3>=1; extra == "s3"`, with either kind of quotes.
        if f"extra == '{extra}'" in requirement.replace('"', "'"):
            wanted.append(requirement.partition(";")[0].strip())
    command = "pip install " + " ".join(f"'{name}'" for name in wanted)
    return BadInput(f"{purpose} needs the extra dagship[{extra}]", fix=f"Run: {command}")
