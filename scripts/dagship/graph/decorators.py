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
    # A task that a decorator added is never decorated itself.
    targets = [node for node in index.nodes() if node.subject is None and scoped.reaches(node.folder) and matches(node)]
    if not targets:
        log.warn("this decorator matches no task", data.at["target_pattern"])
    own = data.keys() - Decorator.model_fields.keys()
    for target in targets:
        name = ids.legal(f"___decorator_{scoped.name}_{target.id}")
        node = Draft(id=name, folder=target.folder, where=data.where, data=data, own=set(own), subject=target)
        target.folder.nodes.append(node)


def order(index: Index) -> None:
    """Put each decorator's task before or after its subject. The subjects' own dependencies must be known by now."""
    decorated = [(node, node.subject) for node in index.nodes() if node.subject]
    for node, subject in decorated:
        if node.data["execution_rule"] == "before":
            node.needs += subject.needs
        else:
            node.needs.append(subject)
    # This is a second pass, so that two `before` tasks of one subject do not wait for each other.
    for node, subject in decorated:
        if node.data["execution_rule"] == "before":
            subject.needs.append(node)


def _matcher(pattern: str) -> Callable[[Draft], bool]:
    """The pattern is a glob or a regular expression, for a task's path, its operator's import path or the class's name.

    An operator that has moved matches under both its old and its new import path.
    """
    forms = [re.compile(translate(pattern))]
    with suppress(re.error):
        forms.append(re.compile(pattern))
    home = operators.homes(pattern)

    def matches(node: Draft) -> bool:
        operator = str(node.data.get("operator", ""))
        names = (operator, operator.rpartition(".")[2], node.path)
        if operators.homes(operator) == home:
            return True
        return any(form.fullmatch(name) for form in forms for name in names)

    return matches
