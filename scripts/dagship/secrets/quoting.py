"""Messages that quote a file or a program. What they quote may be malformed, so its credentials are not known."""

import re

from dagship import files, secrets
from dagship.errors import Problem, Where
from dagship.secrets import MASK, forms
from dagship.secrets.names import Suspicion, suspicion

_NAME = re.compile(r"""([\w-]+)["']?(?:\s*[:=,]\s*|\s+)(?=\S)""")
_ONLY_A_LOOKUP = re.compile(r"""["']?\{\{[^,]*\}\}["']?\s*""")


class Unquoted(Where):
    """A position whose line must not be shown."""

    __slots__ = ()


def message(text: str) -> str:
    """As `secrets.mask`, and also without what has the form of a credential."""
    masked = secrets.mask(text)
    return forms.replaced(masked, forms.in_code(masked), MASK)


def masked(problem: Problem) -> Problem:
    text = problem.message
    _, suspect = _parts(problem.where)
    # YAML takes a password that starts with ! or * for a tag or an alias, and the error names that.
    if mistaken := re.match(r"[!*]([^\s,}\]]{1,200})", suspect):
        password = mistaken[1]
        secrets.remember(password)
        # The parser may have read only the beginning of it.
        longest_first = [re.escape(password[:length]) for length in range(len(password), 0, -1)]
        text = re.sub('(?<=[!"])(?:' + "|".join(longest_first) + r")(?!\w)", MASK, text)
    return Problem(message(text), problem.where, message(problem.fix))


def source_line(where: Where) -> str:
    """The line, cut off where a credential may begin."""
    safe, rest = _parts(where)
    safe = secrets.mask(safe)
    shown = forms.replaced(safe, forms.in_value(safe), MASK)
    return shown + MASK if rest else shown


def _parts(where: Where | None) -> tuple[str, str]:
    """A line up to the name of a credential, and what follows that."""
    if where is None or isinstance(where, Unquoted):
        return "", ""
    try:
        lines = files.decode(where.path.read_bytes()).split("\n")
    except (OSError, UnicodeDecodeError):
        return "", ""
    if not 0 < where.line <= len(lines):
        return "", ""
    line = lines[where.line - 1].rstrip()
    if _continues_a_credential(lines[: where.line]):
        rest = re.sub(r"^[\s-]*(?:[\w-]+: )?", "", line)
        return line.removesuffix(rest), rest
    for name in _NAME.finditer(line):
        is_suspect = suspicion(name[1]) >= Suspicion.UNLESS_PLAIN or name[1] == "key"
        if is_suspect and not _ONLY_A_LOOKUP.fullmatch(line, name.end()):
            return line[: name.end()], line[name.end() :]
    return line, ""


def _continues_a_credential(lines: list[str]) -> bool:
    """Whether the last line lies under a credential's key, or is the `value` for such a `name`."""
    depth = len(lines[-1]) - len(lines[-1].lstrip())
    for line in reversed(lines[:-1]):
        indent = len(line) - len(line.lstrip())
        key = re.match(r"""[\s-]*(?:name: *)?["']?([\w-]+)""", line)
        if key and indent < depth:
            if suspicion(key[1]) == Suspicion.CERTAIN:
                return True
            depth = indent
    return False
