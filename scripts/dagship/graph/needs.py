"""What DAGs need of the Airflow that runs them: provider packages, connections, Variables and pools."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dagship.graph import operators
from dagship.graph.model import Dag, Imported

PROVIDER_PREFIX = "apache-airflow-providers-"
KUBERNETES = f"{PROVIDER_PREFIX}cncf-kubernetes"
AIRBYTE = f"{PROVIDER_PREFIX}airbyte"
# Airflow 3 brings these along. Airflow 2.11 does too, or has their classes in its core.
_BUNDLED = {"standard", "smtp", "common-sql", "common-compat", "common-io"}
_PROVIDER_MODULE = re.compile(r"\bairflow\.providers\.((?:(?:apache|atlassian|cncf|common|dbt|microsoft)\.)?\w+)")
# Modules and task decorators that come with the Kubernetes provider but do not carry its name.
_OF_KUBERNETES = re.compile(r"^(airflow\.)?kubernetes\b|^task\.kubernetes")
_CONNECTION_ARGUMENT = re.compile(r"(\w+_)?conn_id")
_IMPORT_ERROR = re.compile(r"\b(Import|ModuleNotFound)Error\b")
_EXPRESSION = re.compile(r"\{[{%].*?[}%]\}", re.DOTALL)
# What follows `conn` or `var.value` in a template: `.name`, `['name']` or `.get('name')`. With a default it is optional.
_LOOKUP = r"""(?:\.get\(\s*['"]([^'"]+)['"]\s*\)|\[\s*['"]([^'"]+)['"]\s*\]|\.(?!get\b)(\w+))"""
_CONNECTION_LOOKUP = re.compile(rf"(?<![\w.])conn{_LOOKUP}")
_VARIABLE_LOOKUP = re.compile(rf"(?<![\w.])var\.(?:value|json){_LOOKUP}")


@dataclass(frozen=True)
class Needs:
    """Sorted names. What an operator takes by default, or a DAG computes while it runs, is not among them."""

    providers: tuple[str, ...] = ()
    connections: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    pools: tuple[str, ...] = ()


def of(dags: Sequence[Dag], handwritten: Mapping[str, bytes]) -> Needs:
    collector = _Collector()
    for dag in dags:
        collector.add_dag(dag)
    for name, content in handwritten.items():
        if name.endswith(".py"):
            collector.add_python(content)
        else:
            collector.add_value(content.decode(errors="replace"))
    return Needs(
        providers=tuple(sorted(providers(collector.modules))),
        connections=tuple(sorted(collector.connections)),
        variables=tuple(sorted(collector.variables)),
        pools=tuple(sorted(collector.pools - {"default_pool"})),
    )


def providers(texts: Iterable[str]) -> set[str]:
    """The packages to install for the modules that `texts` name."""
    packages = set()
    for text in texts:
        names = {re.sub(r"[._]", "-", name) for name in _PROVIDER_MODULE.findall(text)}
        packages |= {PROVIDER_PREFIX + name for name in names - _BUNDLED}
        if _OF_KUBERNETES.search(text):
            packages.add(KUBERNETES)
    return packages


class _Collector:
    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.connections: set[str] = set()
        self.variables: set[str] = set()
        self.pools: set[str] = set()

    def add_dag(self, dag: Dag) -> None:
        self.add_arguments(dag.default_args)
        for handler in dag.failure_handlers:
            self.add_name(self.connections, handler["connection_id"])
            self.add_value(handler.get("webserver_url"))
        for task in dag.operator_tasks:
            _, modules = operators.homes(task.operator)
            self.modules.add(modules[0])
        for task in dag.tasks:
            self.add_arguments(task.arguments)
            self.add_arguments(task.pod)
        if dag.runner and dag.engine_tasks:
            self.add_value(list({task.program for task in dag.engine_tasks}))
            self.modules.update(dag.runner.modules)
            self.add_arguments(dag.runner.arguments_for_airflow)

    def add_python(self, content: bytes) -> None:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(content)
        optional = _optional_imports(tree)
        for node in ast.walk(tree):
            match node:
                case ast.Import() | ast.ImportFrom() if node in optional:
                    continue
                case ast.Import(names=names):
                    self.modules.update(alias.name for alias in names)
                case ast.ImportFrom(module=str(module), names=names, level=0):
                    self.modules.update(f"{module}.{alias.name}" for alias in names)
                case ast.Attribute(value=ast.Name(id="task"), attr=decorator):
                    self.modules.add(f"task.{decorator}")
                case ast.keyword(arg=str(key), value=ast.Constant(value=str(value))):
                    self.add_arguments({key: value})
                case ast.Dict(keys=keys, values=values):
                    self.add_arguments(dict(_constant_pairs(keys, values)))
                case ast.Call(func=ast.Attribute(attr="get_connection"), args=[ast.Constant(value=str(name))]):
                    self.connections.add(name)
                case ast.Call(
                    func=ast.Attribute(value=ast.Name(id="Variable"), attr="get"), args=[ast.Constant(value=str(name))]
                ) if not any(keyword.arg in ("default", "default_var") for keyword in node.keywords):
                    self.variables.add(name)
                case ast.Constant(value=str(text)):
                    self.add_value(text)
                    # An operator can be named in a string, to be imported later.
                    if _PROVIDER_MODULE.match(text):
                        self.modules.add(text)

    def add_arguments(self, arguments: Mapping[str, Any]) -> None:
        for key, value in arguments.items():
            if key == "pool":
                self.add_name(self.pools, value)
            elif _CONNECTION_ARGUMENT.fullmatch(key):
                self.add_name(self.connections, value)
            else:
                self.add_value(value)

    def add_name(self, names: set[str], value: Any) -> None:
        """A name that is a template is known only when the task runs."""
        if value and isinstance(value, str) and not _EXPRESSION.search(value):
            names.add(str(value))
        self.add_value(value)

    def add_value(self, value: Any) -> None:
        if isinstance(value, str):
            for expression in _EXPRESSION.findall(value):
                # Only one of a lookup's three groups matches, so joining them gives the name.
                self.connections.update(map("".join, _CONNECTION_LOOKUP.findall(expression)))
                self.variables.update(map("".join, _VARIABLE_LOOKUP.findall(expression)))
        elif isinstance(value, Imported):
            self.modules.add(value.path)
        elif isinstance(value, Mapping):
            self.add_value(list(value.values()))
        elif isinstance(value, list | tuple):
            for item in value:
                self.add_value(item)


def _optional_imports(tree: ast.Module) -> set[ast.stmt]:
    """The statements in each `try` that catches a failed import."""
    statements: set[ast.stmt] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Try):
            caught = [ast.unparse(handler.type) for handler in node.handlers if handler.type]
            if any(_IMPORT_ERROR.search(text) for text in caught):
                statements.update(node.body)
    return statements


def _constant_pairs(keys: Sequence[ast.expr | None], values: Sequence[ast.expr]) -> Iterator[tuple[str, str]]:
    for pair in zip(keys, values, strict=True):
        match pair:
            case (ast.Constant(value=str(key)), ast.Constant(value=str(value))):
                yield key, value
