"""What each key is for, as docs/keys.md and the editors' schemas show it.

A key's description is the docstring below its field. Python drops such a docstring when it compiles the module, so it
costs a command nothing, and has to be read from the source.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise

from dagship.config.section import Section


def of(model: type[Section]) -> dict[str, str]:
    """The descriptions by the field's name, those of inherited fields included."""
    descriptions: dict[str, str] = {}
    for base in reversed(model.__mro__):
        if issubclass(base, Section) and base is not Section:
            descriptions |= _by_class(base.__module__)[base.__name__]
    return descriptions


@cache
def _by_class(module: str) -> dict[str, dict[str, str]]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: _field_docstrings(node) for node in tree.body if isinstance(node, ast.ClassDef)}


def _field_docstrings(definition: ast.ClassDef) -> dict[str, str]:
    docstrings = {}
    for statement, following in pairwise(definition.body):
        match statement, following:
            case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(value=ast.Constant(value=str(text))):
                docstrings[field] = " ".join(text.split())
    return docstrings
