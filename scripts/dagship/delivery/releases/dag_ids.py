"""The DAG ids that Python files define, as far as can be told without running them."""

import ast
import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from dagship.delivery.stores.base import Store

_GENERATED = re.compile(rb"# Airflow DAG (\S+), written by dagship")
_IGNORE_FILE = ".airflowignore"


def is_generated(source: bytes) -> bool:
    return _GENERATED.match(source) is not None


def defined_in(source: bytes) -> set[str]:
    """Ids that are typed out, or held by a constant of the module. An id that is computed is not seen."""
    if header := _GENERATED.match(source):
        return {header[1].decode(errors="replace")}
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return set()
    constants = _constants(module)
    ids = set()
    for expression in _id_expressions(module):
        value = constants.get(expression.id) if isinstance(expression, ast.Name) else expression
        if isinstance(value, ast.Constant) and isinstance(value.value, str):
            ids.add(value.value)
    return ids


def _constants(module: ast.Module) -> dict[str, ast.expr]:
    """What is last assigned to each name at the top level of the module."""
    constants = {}
    for statement in module.body:
        if isinstance(statement, ast.Assign):
            for target in statement.targets:
                if isinstance(target, ast.Name):
                    constants[target.id] = statement.value
    return constants


def _id_expressions(module: ast.Module) -> Iterator[ast.expr | None]:
    """The id that each `DAG(...)`, `DbtDag(...)` and `@dag` is given. That of `@dag` defaults to the function's name."""
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and _last_name(node) in ("DAG", "DbtDag"):
            yield _id_argument(node)
        elif isinstance(node, ast.FunctionDef):
            for decorator in node.decorator_list:
                if _last_name(decorator) == "dag":
                    yield _id_argument(decorator) or ast.Constant(node.name)


def _last_name(node: ast.expr) -> str | None:
    """`DAG` for each of `DAG`, `models.DAG` and `models.DAG(...)`."""
    if isinstance(node, ast.Call):
        return _last_name(node.func)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else None


def _id_argument(node: ast.expr) -> ast.expr | None:
    if not isinstance(node, ast.Call):
        return None
    for keyword in node.keywords:
        if keyword.arg == "dag_id":
            return keyword.value
    return node.args[0] if node.args else None


def definers(store: Store, names: Collection[str], ids: Collection[str]) -> Iterator[tuple[str, str, bytes]]:
    """Each of `ids` that one of the named files defines for Airflow, with that file's name and content."""
    relevant = sorted(name for name in names if name.endswith((".py", _IGNORE_FILE)))
    sources = store.read_many(relevant)
    rules = {name.removesuffix(_IGNORE_FILE): data for name, data in sources.items() if name.endswith(_IGNORE_FILE)}
    for name, source in sources.items():
        # Searching the text first saves parsing the files that do not mention any of the ids.
        may_define_one = name.endswith(".py") and any(dag_id.encode() in source for dag_id in ids)
        if may_define_one and not _is_ignored(name, rules):
            for dag_id in sorted(defined_in(source).intersection(ids)):
                yield dag_id, name, source


def _is_ignored(name: str, rules: Mapping[str, bytes]) -> bool:
    """Airflow 2 reads each line of .airflowignore as a regular expression, and Airflow 3 as a glob."""
    from pathspec import GitIgnoreSpec

    for folder, content in rules.items():
        if not name.startswith(folder):
            continue
        path = name.removeprefix(folder)
        for line in content.decode(errors="replace").splitlines():
            pattern = line.partition("#")[0].strip()
            with suppress(re.error, ValueError):
                if pattern and (GitIgnoreSpec.from_lines([pattern]).match_file(path) or re.search(pattern, path)):
                    return True
    return False
