"""The parts of dbt's manifest (v7 to v12) that dagship uses. All else is skipped unread."""

import json
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct, field

from dagship import files
from dagship.errors import BadInput, Where

T = TypeVar("T")
# These kinds of resource leave something in the warehouse when dbt builds them.
BUILT = frozenset({"model", "seed", "snapshot", "function"})
# Version 7 of the manifest is the one that dbt 1.3 writes.
OLDEST = 7


class DependsOn(Struct, gc=False):
    nodes: list[str] = []


class Config(Struct, gc=False):
    enabled: Any = True
    materialized: str | None = None
    full_refresh: Any = None
    database: str | None = None
    schema: str | None = None
    meta: dict[str, Any] | None = None
    store_failures: Any = None
    store_failures_as: str | None = None
    pre_hook: list[Any] = field(default=[], name="pre-hook")
    post_hook: list[Any] = field(default=[], name="post-hook")
    sql_header: str | None = None
    partition_by: Any = None
    incremental_strategy: str | None = None
    on_schema_change: str | None = None
    partitions: Any = None
    fail_calc: str = "count(*)"
    location: Any = None
    freshness: dict[str, Any] | None = None


class TestMetadata(Struct, gc=False, frozen=True):
    name: str = ""


class Node(Struct, gc=False):
    unique_id: str
    resource_type: str
    name: str
    package_name: str
    fqn: list[str]
    original_file_path: str = ""
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    relation_name: str | None = None
    version: Any = None
    depends_on: DependsOn = field(default_factory=DependsOn)
    config: Config = field(default_factory=Config)
    meta: dict[str, Any] | None = None
    raw_code: str | None = None
    description: str | None = None
    access: str | None = None
    # The columns stay undecoded until `described_columns` asks for them.
    columns: Raw = Raw(b"{}")
    # Only generic tests have these three fields.
    attached_node: str | None = None
    column_name: str | None = None
    test_metadata: TestMetadata | None = None
    # Only sources have these four fields.
    source_name: str | None = None
    source_meta: dict[str, Any] | None = None
    identifier: str | None = None
    freshness: dict[str, Any] | None = None

    @property
    def is_ephemeral(self) -> bool:
        return self.config.materialized == "ephemeral"

    @property
    def is_blank(self) -> bool:
        """dbt never selects a node whose file holds nothing."""
        return self.raw_code is not None and self.resource_type != "seed" and not self.raw_code.strip()

    @property
    def is_built(self) -> bool:
        return self.resource_type in BUILT and not self.is_ephemeral and not self.is_blank

    @property
    def is_test(self) -> bool:
        return self.resource_type in ("test", "unit_test") and not self.is_blank

    @property
    def all_meta(self) -> dict[str, Any]:
        return (self.source_meta or {}) | (self.meta or {}) | (self.config.meta or {})

    def described_columns(self) -> dict[str, Any]:
        return msgspec.json.decode(self.columns) or {}

    @property
    def table_name(self) -> str:
        return self.name if self.version is None else f"{self.name}_v{self.version}"

    @property
    def location(self) -> str:
        parts = (self.database, self.schema, self.alias or self.identifier or self.name)
        return ".".join(filter(None, parts))


class Metadata(Struct):
    dbt_schema_version: str
    dbt_version: str = ""
    project_name: str | None = None
    adapter_type: str | None = None


class _File(Struct):
    metadata: Metadata
    nodes: dict[str, Node]
    sources: dict[str, Node] = {}
    unit_tests: dict[str, Node] = {}
    functions: dict[str, Node] = {}
    exposures: dict[str, Node] = {}
    metrics: dict[str, Node] = {}
    semantic_models: dict[str, Node] = {}
    saved_queries: dict[str, Node] = {}


class Manifest(Struct):
    metadata: Metadata
    # This holds everything that is enabled and that a selector can match, sorted by unique id.
    nodes: dict[str, Node]
    project: str
    root: Path
    packages_folder: str

    @property
    def dbt_version(self) -> tuple[int, ...]:
        return version_of(self.metadata.dbt_version)

    @property
    def lacks_a_parent(self) -> bool:
        """A partial parse can miss that a model is now disabled, and leave the nodes that read it as they were."""
        return any(parent not in self.nodes for node in self.nodes.values() for parent in node.depends_on.nodes)

    def parents(self) -> dict[str, list[str]]:
        """Return the ids of what each node reads, by the node's id."""
        return {key: node.depends_on.nodes for key, node in self.nodes.items()}

    def own_models(self) -> list[Node]:
        return [
            node
            for node in self.nodes.values()
            if node.resource_type == "model" and node.is_built and node.package_name == self.project
        ]

    def where(self, node: Node) -> Where:
        package = "" if node.package_name == self.project else f"{self.packages_folder}/{node.package_name}/"
        path = self.root / f"{package}{node.original_file_path}"
        if node.resource_type == "operation":
            return files.line_with(path, re.findall("on-run-(?:start|end)", node.name))
        return Where(path)


def version_of(text: str) -> tuple[int, ...]:
    """Return the major and minor version. A text without numbers is taken for dbt 1.11."""
    return tuple(map(int, re.findall(r"\d+", text)[:2])) or (1, 11)


def decode(path: Path, kind: type[T]) -> T:
    """Read one of dbt's JSON files as `kind`."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # For `.inf` or `.nan` in a project dbt writes Infinity or NaN, which only Python's own parser takes.
        return msgspec.json.decode(json.dumps(files.read_json(path, parse_constant=str)), type=kind)


def load(path: Path, root: Path, project: str | None = None, packages_folder: str = "dbt_packages") -> Manifest:
    try:
        file = decode(path, _File)
    except OSError as error:
        raise BadInput(f"cannot read the manifest: {error.strerror}", Where(path, 0), "Run `dbt parse`.") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(
            f"not a dbt manifest: {error}", Where(path, 0), "Give the manifest.json that dbt wrote."
        ) from None
    version = re.search(r"manifest/v(\d+)", file.metadata.dbt_schema_version)
    if not version or int(version[1]) < OLDEST:
        raise BadInput(f"the manifest is older than v{OLDEST}", Where(path, 0), "Make it with dbt 1.3 or later.")
    everything = file.nodes | file.sources | file.unit_tests | file.functions
    everything |= file.exposures | file.metrics | file.semantic_models | file.saved_queries
    nodes = {key: everything[key] for key in sorted(everything) if everything[key].config.enabled is not False}
    return Manifest(
        metadata=file.metadata,
        nodes=nodes,
        project=file.metadata.project_name or project or _root_package(nodes),
        root=root,
        packages_folder=packages_folder,
    )


def _root_package(nodes: dict[str, Node]) -> str:
    """Manifests before v10 do not name the project. It is the package that no other builds on."""
    built_on = set()
    for node in nodes.values():
        for parent in node.depends_on.nodes:
            if parent in nodes and nodes[parent].package_name != node.package_name:
                built_on.add(nodes[parent].package_name)
    packages = [node.package_name for node in nodes.values()]
    candidates = (set(packages) - built_on) or set(packages)
    # Among several candidates, the one with the most nodes wins.
    return max(sorted(candidates), key=packages.count, default="dbt")
