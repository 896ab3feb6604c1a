"""`${ task['path'].params.x }`. A reference is a path and a few filters, and never runs code."""

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, NamedTuple

from dagship import order
from dagship.config.tree import Map, Seq, free, leaves
from dagship.config.yaml_builder import MAX_BYTES, MAX_DEPTH
from dagship.errors import BadInput, Problem, Where, nearest
from dagship.graph.drafts import Draft, Index

MAX_SELF_REFERENCES = 32

# A space after the brace, or one of our names with a path, sets ours apart from a shell's ${HOME}.
# The groups are a `$` that escapes the reference, the expression, and the closing brace if there is one.
_ANY = re.compile(r"(\$?)\$\{(?=[^\S\n]+[A-Za-z_]|(?:task|client_cloud|job|vars)[.\[])([^{}\n]{0,2000})(\}?)")
# A step is `.name`, `['name']`, `["name"]` or `[0]`, and each form has its own group.
_STEP = r"""\.\s*(\w+)|\[\s*(?:'([^']*)'|"([^"]*)"|(\d{1,9}))\s*\]"""
_EXPRESSION = re.compile(rf"\s*(?P<root>[\w-]+)(?P<steps>(?:{_STEP})*)\s*(?P<filters>(?:\|\s*\w+\s*)*)")
_FILTERS: dict[str, Callable[[Any], str]] = {
    "upper": lambda value: str(value).upper(),
    "lower": lambda value: str(value).lower(),
    "trim": lambda value: str(value).strip(),
    "tojson": lambda value: json.dumps(free(value), ensure_ascii=False),
}


class _Reference(NamedTuple):
    text: str
    # The steps start from this task, or from this one of the folder's names.
    owner: Draft | str
    steps: tuple[str, ...]
    filters: tuple[str, ...]
    where: Where


def fill(index: Index, connection_keys: Container[str], problems: list[Problem]) -> None:
    """Fill every task's values, each after the tasks that it refers to, and add those as dependencies."""
    pending: dict[str, _Filler] = {}
    for node in index.nodes():
        if node.task is not None:
            continue
        texts = list(_texts(node.data))
        if texts:
            references = _parse_all(texts, node, index, connection_keys, problems)
            pending[node.path] = _Filler(node, references)

    parents = {}
    for path, filler in pending.items():
        others = filler.others
        # A decorator's task gets no dependency on its subject here, since it may have to run before it.
        filler.node.needs += [other for other in others if other is not filler.node.subject]
        parents[path] = [other.path for other in others if other.path in pending]
    try:
        ordered = order.parents_first(parents)
    except order.Loop:
        # References are dependencies too, so the check for loops reports this one.
        for filler in pending.values():
            filler.node.is_broken = True
        return
    for path in ordered:
        pending[path].fill(problems)


def _parse_all(
    texts: list[tuple[str, Where]], node: Draft, index: Index, connection_keys: Container[str], problems: list[Problem]
) -> dict[str, _Reference]:
    """The references in a task's texts, each under its own text. One that cannot be parsed breaks the task."""
    references = {}
    for text, where in texts:
        for match in _ANY.finditer(text):
            escape, expression, _ = match.groups()
            # The ids of Airbyte connections are filled in later, by `connections.fill`.
            if escape or expression.strip() in connection_keys:
                continue
            try:
                references[match[0]] = _parse(match, node, index, _line_of(match, text, where))
            except BadInput as error:
                problems += error.problems
                node.is_broken = True
    return references


def _texts(value: Map | Seq) -> Iterator[tuple[str, Where]]:
    """Each text, at any depth, that may hold a reference."""
    entries: Iterable[tuple[Any, Any]] = value.items() if isinstance(value, Map) else enumerate(value)
    for key, item in entries:
        if isinstance(item, str):
            if "${" in item:
                yield item, value.at[key]
        elif isinstance(item, Map | Seq):
            yield from _texts(item)


def _line_of(match: re.Match[str], text: str, where: Where) -> Where:
    """A block of text starts on the line after its key."""
    if "\n" not in text:
        return where
    return Where(where.path, where.line + 1 + text.count("\n", 0, match.start()))


def _parse(match: re.Match[str], node: Draft, index: Index, where: Where) -> _Reference:
    text = match[0]
    _, expression, closing_brace = match.groups()
    parsed = _EXPRESSION.fullmatch(expression) if closing_brace else None
    if parsed is None:
        fix = "Write ${ task['path'].key }, or $${ for plain text."
        raise BadInput(f"cannot read the reference {text[:100]}", where, fix)
    steps = tuple("".join(groups) for groups in re.findall(_STEP, parsed["steps"]))
    filters = tuple(re.findall(r"\w+", parsed["filters"]))
    for name in filters:
        if name not in _FILTERS:
            raise BadInput(f'unknown filter "{name}"', where, f"The filters are {', '.join(_FILTERS)}.")

    root = parsed["root"]
    owner: Draft | str
    if root != "task":
        if root not in node.folder.names:
            known = ["task", *node.folder.names]
            fix = nearest(root, known) or f"The names are {', '.join(known)}."
            raise BadInput(f'unknown name "{root}" in {text}', where, fix)
        owner = root
    elif parsed["steps"].startswith("["):
        other = index.find(steps[0], node.folder, where)
        if not isinstance(other, Draft):
            raise BadInput(f'"{steps[0]}" is a DAG, and a reference needs a task', where)
        owner = other
        steps = steps[1:]
    else:
        # Without a path in brackets, `task` is the task itself, or in a decorator the task that it decorates.
        owner = node.subject or node
    return _Reference(text=text, owner=owner, steps=steps, filters=filters, where=where)


class _Filler:
    """Fills the references of one task. A `chain` holds the references that are being filled, outermost first."""

    def __init__(self, node: Draft, references: dict[str, _Reference]) -> None:
        self.node = node
        self.references = references
        # The value of each reference that has been looked up, under the reference's text.
        self.known: dict[str, Any] = {}
        # An estimate of the bytes that references have added to the task.
        self.size = 0

    @property
    def others(self) -> list[Draft]:
        """The other tasks that this one refers to."""
        owners = dict.fromkeys(reference.owner for reference in self.references.values())
        return [owner for owner in owners if isinstance(owner, Draft) and owner is not self.node]

    def fill(self, problems: list[Problem]) -> None:
        """The tasks in `others` must be filled already."""
        node = self.node
        if node.is_broken or any(other.is_broken for other in self.others):
            node.is_broken = True
            return
        try:
            filled = self._filled(node.data, ())
        except BadInput as error:
            problems += error.problems
            node.is_broken = True
            return
        node.own |= {key for key in filled if filled[key] != node.data[key]}
        node.data = filled

    def _filled(self, value: Any, chain: tuple[str, ...]) -> Any:
        if isinstance(value, Map):
            mapping = Map(value.where)
            mapping.at = value.at.copy()
            mapping.update({key: self._filled(item, chain) for key, item in value.items()})
            return mapping
        if isinstance(value, Seq):
            items = Seq(value.where)
            items.at = value.at
            items += [self._filled(item, chain) for item in value]
            return items
        if not isinstance(value, str) or "${" not in value:
            return value
        # A reference that stands alone keeps its value's type, so it can give a list or a number.
        if whole := self.references.get(value.strip()):
            return self._counted(whole, chain)
        return _ANY.sub(lambda match: self._in_text(match, chain), value)

    def _in_text(self, match: re.Match[str], chain: tuple[str, ...]) -> str:
        reference = self.references.get(match[0])
        if reference is None:
            # This is a connection's key, which stays as it is, or an escaped reference, which loses one `$`.
            return match[0].removeprefix(match[1])
        value = self._counted(reference, chain)
        if value is None or isinstance(value, dict | list):
            raise BadInput(
                f"{reference.text} is not text, so it cannot stand inside text", reference.where, "Add `| tojson`."
            )
        return str(value).lower() if isinstance(value, bool) else str(value)

    def _counted(self, reference: _Reference, chain: tuple[str, ...]) -> Any:
        """The reference's value. Each use counts towards a limit, since nested references can grow exponentially."""
        if reference.text not in self.known:
            self.known[reference.text] = self._look_up(reference, chain)
        for path, item in leaves(self.known[reference.text]):
            self.size += 8 + len(str(item))
            if self.size > MAX_BYTES or len(path) > MAX_DEPTH:
                raise BadInput(
                    f"with its references filled the task passes {MAX_BYTES >> 20} MiB or {MAX_DEPTH} levels",
                    reference.where,
                )
        return self.known[reference.text]

    def _look_up(self, reference: _Reference, chain: tuple[str, ...]) -> Any:
        if reference.text in chain or len(chain) > MAX_SELF_REFERENCES:
            kind = "form a loop" if reference.text in chain else f"nest more than {MAX_SELF_REFERENCES} deep"
            raise BadInput(f"references {kind}: {' -> '.join((*chain, reference.text))}", reference.where)
        chain = (*chain, reference.text)
        owner = reference.owner
        value: Any
        if isinstance(owner, str):
            value = self.node.folder.names[owner]
        elif reference.steps and reference.steps[0] in ("task_id", "dag_id"):
            value = {"task_id": owner.id, "dag_id": owner.folder.dag.id}
        else:
            value = owner.data
        # Other tasks are filled already, but this task's own values may still hold references.
        is_unfilled = owner is self.node
        for step in reference.steps:
            if is_unfilled and isinstance(value, str):
                value = self._filled(value, chain)
                is_unfilled = False
            if isinstance(value, dict) and step in value:
                value = value[step]
            elif isinstance(value, list) and step.isdecimal() and len(step) < 10 and int(step) < len(value):
                value = value[int(step)]
            else:
                hint = nearest(step, value) if isinstance(value, dict) else ""
                raise BadInput(f'there is no "{step}" in {reference.text}', reference.where, hint)
        if is_unfilled:
            value = self._filled(value, chain)
        for name in reference.filters:
            value = _FILTERS[name](value)
        return value
