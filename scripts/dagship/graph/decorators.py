"""`*.decorator.yml`: a task added before or after each task that a pattern matches."""

import re
from collections.abc import Callable
from contextlib import suppress
from fnmatch import translate

from dagship import log
from dagship.config.tree import Map
from dagship.config.yaml_dags import Decorator
from dagship.graph import ids, operators
from dagship.graph.drafts import Draft, Index, Scoped


def add(index: Index, scoped: Scoped, data: Map) -> None:
    decorator = Decorator.read(data)
    matches = _matcher(decorator.target_pattern)
    targets = [node for node in index.nodes() if node.subject is None and scoped.reaches(node.folder) and matches(node)]
    if not targets:
        log.warn("this decorator matches no task", data.at["target_pattern"])
    own = data.keys() - Decorator.model_fields.keys()
    for target in targets:
        name = ids.legal(f"___decorator_{scoped.name}_{target.id}")
        target.folder.nodes.append(Draft(name, target.folder, data.where, data, set(own), subject=target))


def order(index: Index) -> None:
    """Once each task's own dependencies are known: a `before` task takes them over."""
    decorated = [(node, node.subject) for node in index.nodes() if node.subject]
    for node, subject in decorated:
        node.needs += subject.needs if node.data["execution_rule"] == "before" else [subject]
    for node, subject in decorated:
        if node.data["execution_rule"] == "before":
            subject.needs.append(node)


def _matcher(pattern: str) -> Callable[[Draft], bool]:
    """An operator matches under its old and its new import path, and by its class's name."""
    forms = [re.compile(translate(pattern))]
    with suppress(re.error):
        forms.append(re.compile(pattern))
    home = operators.homes(pattern)

    def matches(node: Draft) -> bool:
        operator = str(node.data.get("operator", ""))
        names = (operator, operator.rpartition(".")[2], node.path)
        return operators.homes(operator) == home or any(form.fullmatch(name) for form in forms for name in names)

    return matches
