"""`${ task['path'].params.x }`. A reference is a path and a few filters, and never runs code."""

import json
import re
from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

from dagship import order
from dagship.config.tree import Map, Seq, free, leaves
from dagship.config.yaml_builder import MAX_BYTES, MAX_DEPTH
from dagship.errors import BadInput, Problem, Where, collect, nearest
from dagship.graph.drafts import Draft, Index

MAX_SELF_REFERENCES = 32

# A space after the brace, or one of our names with a path, sets ours apart from a shell's ${HOME}.
_ANY = re.compile(r"(\$?)\$\{(?=[^\S\n]+[A-Za-z_]|(?:task|client_cloud|job|vars)[.\[])([^{}\n]{0,2000})(\}?)")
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
    # A task, or one of the folder's names.
    owner: Draft | str
    steps: tuple[str, ...]
    filters: tuple[str, ...]
    where: Where


def fill(index: Index, connection_keys: Container[str], problems: list[Problem]) -> None:
    """Fill every task's values, each after the tasks that it refers to, and add those as dependencies."""
    pending: dict[str, _Filler] = {}
    for node in index.nodes():
        if texts := node.task is None and list(_texts(node.data)):
            filler = _Filler(node)
            before = len(problems)
            for text, where in texts:
                for match in _ANY.finditer(text):
                    with collect(problems):
                        if not match[1] and match[2].strip() not in connection_keys:
                            filler.references[match[0]] = _parse(match, node, index, _line_of(match, text, where))
            node.is_broken |= len(problems) > before
            pending[node.path] = filler
    for filler in pending.values():
        filler.node.needs += [other for other in filler.others if other is not filler.node.subject]
    parents = {
        path: [other.path for other in filler.others if other.path in pending] for path, filler in pending.items()
    }
    try:
        ordered = order.parents_first(parents)
    except order.Loop:
        # These are dependencies too, so the check for loops reports them.
        ordered = []
        for filler in pending.values():
            filler.node.is_broken = True
    for filler in map(pending.__getitem__, ordered):
        node = filler.node
        if not node.is_broken and not any(other.is_broken for other in filler.others):
            with collect(problems):
                node.is_broken = True
                filled = filler.value(node.data, ())
                node.own |= {key for key in filled if filled[key] != node.data[key]}
                node.data, node.is_broken = filled, False
        else:
            node.is_broken = True


def _texts(value: Map | Seq) -> Iterator[tuple[str, Where]]:
    key: Any
    for key, item in value.items() if isinstance(value, Map) else enumerate(value):
        if isinstance(item, str):
            if "${" in item:
                yield item, value.at[key]
        elif isinstance(item, Map | Seq):
            yield from _texts(item)


def _line_of(match: re.Match[str], text: str, where: Where) -> Where:
    """A block of text starts on the line after its key."""
    return Where(where.path, where.line + 1 + text.count("\n", 0, match.start())) if "\n" in text else where


def _parse(match: re.Match[str], node: Draft, index: Index, where: Where) -> _Reference:
    if not match[3] or not (parsed := _EXPRESSION.fullmatch(match[2])):
        raise BadInput(
            f"cannot read the reference {match[0][:100]}", where, "Write ${ task['path'].key }, or $${ for plain text."
        )
    found = list(re.finditer(_STEP, parsed["steps"]))
    steps = tuple(step[step.lastindex or 0] for step in found)
    filters = tuple(re.findall(r"\w+", parsed["filters"]))
    if unknown := [name for name in filters if name not in _FILTERS]:
        raise BadInput(f'unknown filter "{unknown[0]}"', where, f"The filters are {', '.join(_FILTERS)}.")
    if (root := parsed["root"]) != "task":
        if root not in node.folder.names:
            known = ["task", *node.folder.names]
            raise BadInput(
                f'unknown name "{root}" in {match[0]}',
                where,
                nearest(root, known) or f"The names are {', '.join(known)}.",
            )
        return _Reference(match[0], root, steps, filters, where)
    if not found or found[0][1]:
        return _Reference(match[0], node.subject or node, steps, filters, where)
    if not isinstance(other := index.find(steps[0], node.folder, where), Draft):
        raise BadInput(f'"{steps[0]}" is a DAG, and a reference needs a task', where)
    return _Reference(match[0], other, steps[1:], filters, where)


class _Filler:
    def __init__(self, node: Draft) -> None:
        self.node = node
        self.references: dict[str, _Reference] = {}
        self.known: dict[str, Any] = {}
        self.size = 0

    @property
    def others(self) -> list[Draft]:
        owners = dict.fromkeys(reference.owner for reference in self.references.values())
        return [owner for owner in owners if isinstance(owner, Draft) and owner is not self.node]

    def value(self, value: Any, chain: tuple[str, ...]) -> Any:
        if isinstance(value, Map):
            mapping = Map(value.where)
            mapping.at = value.at.copy()
            mapping.update({key: self.value(item, chain) for key, item in value.items()})
            return mapping
        if isinstance(value, Seq):
            items = Seq(value.where)
            items.at = value.at
            items += [self.value(item, chain) for item in value]
            return items
        if not isinstance(value, str) or "${" not in value:
            return value
        if whole := self.references.get(value.strip()):
            return self._counted(whole, chain)
        return _ANY.sub(lambda match: self._in_text(match, chain), value)

    def _in_text(self, match: re.Match[str], chain: tuple[str, ...]) -> str:
        if (reference := self.references.get(match[0])) is None:
            return match[0].removeprefix(match[1])
        found = self._counted(reference, chain)
        if found is None or isinstance(found, dict | list):
            raise BadInput(
                f"{reference.text} is not text, so it cannot stand inside text", reference.where, "Add `| tojson`."
            )
        return str(found).lower() if isinstance(found, bool) else str(found)

    def _counted(self, reference: _Reference, chain: tuple[str, ...]) -> Any:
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
        chain, owner = (*chain, reference.text), reference.owner
        value: Any = self.node.folder.names[owner] if isinstance(owner, str) else owner.data
        is_unfilled = owner is self.node
        if isinstance(owner, Draft) and reference.steps[:1] in (("task_id",), ("dag_id",)):
            value = {"task_id": owner.id, "dag_id": owner.folder.dag.id}
        for step in reference.steps:
            if is_unfilled and isinstance(value, str):
                value, is_unfilled = self.value(value, chain), False
            if isinstance(value, dict) and step in value:
                value = value[step]
            elif isinstance(value, list) and step.isdecimal() and len(step) < 10 and int(step) < len(value):
                value = value[int(step)]
            else:
                hint = nearest(step, value) if isinstance(value, dict) else ""
                raise BadInput(f'there is no "{step}" in {reference.text}', reference.where, hint)
        value = self.value(value, chain) if is_unfilled else value
        for name in reference.filters:
            value = _FILTERS[name](value)
        return value
