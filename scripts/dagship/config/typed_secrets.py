"""Finding the credentials that are typed out in settings and files, and saying where they are."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dagship import files, secrets
from dagship.config import yaml_file
from dagship.config.tree import Map, locate
from dagship.errors import BadInput, Problem, Where
from dagship.secrets import forms
from dagship.secrets.names import Suspicion, suspicion
from dagship.secrets.quoting import Unquoted

# The keys and list indexes that lead to a value.
Steps = tuple[str | int, ...]

# A comment with these words vouches for its line.
WAIVER = "dagship: not a secret"
# In a profile, these hold nothing but credentials and what describes them.
_LOGIN_BLOCKS = ("filesystems", "token_endpoint", "http_headers", "extra_http_headers")
# These hold the names of Kubernetes secrets, or of a source's columns.
_ONLY_NAMES = ("secretKeyRef", "secret_key_ref", "jsonSchema")


class TypedOut(NamedTuple):
    """A value that is a credential or holds some."""

    path: Steps
    text: str
    spans: list[forms.Span]

    @property
    def name(self) -> str:
        return next((step for step in reversed(self.path) if isinstance(step, str)), "value")

    def remember(self) -> None:
        for start, end in self.spans:
            secrets.remember(self.text[start:end])


def judged(value: Any, *, is_profile: bool = False) -> Iterator[tuple[Steps, str, Suspicion]]:
    """Each text in `value`, with what the names above it say of it.

    A profile exists to hold a login, so there a name is under suspicion unless it is known to be harmless.
    """
    floor = Suspicion.IF_RANDOM if is_profile else Suspicion.NONE

    def visit(item: Any, path: Steps, level: Suspicion, inherited: Suspicion) -> Iterator[tuple[Steps, str, Suspicion]]:
        """`level` is for `item` itself. `inherited` is for a name inside it that says nothing of its own."""
        if isinstance(item, str) or (type(item) is int and level == Suspicion.CERTAIN):
            yield path, str(item), level
        elif isinstance(item, list | tuple):
            for index, each in enumerate(item):
                yield from visit(each, (*path, index), level, inherited)
        # A mapping with `deploy_type` is an entry of `secrets` in k8s.yml, which only names a Secret.
        elif isinstance(item, Mapping) and "deploy_type" not in item:
            for key, each in item.items():
                if key in _ONLY_NAMES or (key == "secret" and path[:1] == ("attach",)):
                    continue
                # Kubernetes writes a variable as `name` and `value`.
                name = str(item.get("name", key) if key == "value" else key)
                own = suspicion(name, inherited)
                if is_profile and own == Suspicion.UNLESS_PLAIN:
                    # No field of a profile names a column.
                    own = Suspicion.CERTAIN
                if suspicion(name) == Suspicion.CERTAIN or (is_profile and key in _LOGIN_BLOCKS):
                    below = Suspicion.CERTAIN
                elif is_profile:
                    below = inherited
                else:
                    below = floor
                yield from visit(each, (*path, key), own, below)

    return visit(value, (), floor, floor)


def in_values(value: Any, *, is_profile: bool = False) -> list[TypedOut]:
    credentials = []
    for path, text, level in judged(value, is_profile=is_profile):
        if spans := forms.in_value(text, level, has_shell=not is_profile):
            credentials.append(TypedOut(path, text, spans))
    return credentials


def in_tree(tree: Map, *, is_profile: bool = False) -> list[TypedOut]:
    """As `in_values`, less what a comment vouches for."""
    return [typed for typed in in_values(tree, is_profile=is_profile) if not is_waived(locate(tree, typed.path))]


def remember(value: Any) -> None:
    for typed in in_values(value):
        typed.remember()


def with_stand_ins(value: Any, stand_in: str) -> Any:
    return rewritten(value, in_values(value), lambda typed: forms.replaced(typed.text, typed.spans, stand_in))


def rewritten(value: Any, typed: Iterable[TypedOut], change: Callable[[TypedOut], str]) -> Any:
    """A copy of `value` in which `change` has given each of these its new text."""
    for each in typed:
        value = _with(value, each.path, change(each))
    return value


def _with(value: Any, path: Steps, text: str) -> Any:
    if not path:
        return text
    copy: Any = dict(value) if isinstance(value, Mapping) else list(value)
    copy[path[0]] = _with(value[path[0]], path[1:], text)
    return copy


def is_waived(where: Where) -> bool:
    with suppress(BadInput, IndexError):
        return WAIVER in files.read_text(where.path).split("\n")[where.line - 1]
    return False


def problem(name: str | None, where: Where, place: str, fix: str) -> Problem:
    subject = f'"{name}"' if name else "a credential"
    return Problem(
        f"{subject} is typed out, and would be readable in {place}",
        Unquoted(*where),
        f'{fix} If it is no credential, end the line with the comment "{WAIVER}".',
    )


def tree_problems(tree: Map, place: str, fix: str, *, is_profile: bool = False) -> list[Problem]:
    problems = []
    for typed in in_tree(tree, is_profile=is_profile):
        typed.remember()
        problems.append(problem(typed.name, locate(tree, typed.path), place, fix))
    return problems


def text_problems(path: Path, data: bytes, place: str, fix: str) -> list[Problem]:
    """For a file of any kind. A table of data holds whatever its rows hold, so there only a private key counts."""
    text = data.decode(errors="replace")
    if path.suffix.lower() in (".csv", ".tsv") or "\0" in text:
        spans = [match.span("secret") for match in forms.PRIVATE_KEY.finditer(text)]
    else:
        spans = forms.in_code(text)
    problems = []
    for start, end in spans:
        where = Where(path, text.count("\n", 0, start) + 1)
        if not is_waived(where):
            secrets.remember(text[start:end])
            problems.append(problem(None, where, place, fix))
    return problems


def source_problems(root: Path, sources: Mapping[str, bytes], with_vars: Iterable[str], fix: str) -> list[Problem]:
    """For the files that an engine compiles. `with_vars` names those that declare `vars`, in YAML or JSON."""
    place = "the compiled project"
    problems = []
    for name in with_vars:
        path = root / name
        if not path.is_file():
            continue
        tree = Map.of(files.read_json(path), Where(path)) if path.suffix == ".json" else yaml_file.load(path)
        problems += tree_problems(tree.only(tree.keys() & {"vars"}), place, fix)
    already_reported = {each.where for each in problems}
    for name, data in sources.items():
        problems += [
            each for each in text_problems(root / name, data, place, fix) if each.where not in already_reported
        ]
    return problems
