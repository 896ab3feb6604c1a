"""A project as hashes, by which a review tells what differs from the live release.

Everything counts, known or not, unless a list below names it. What belongs to a node, or can be traced to it, becomes
an aspect of that node. All else becomes an aspect of the project, and a change of that builds everything.
"""

from collections.abc import Iterator, Mapping, Set
from functools import cached_property
from typing import Any

import msgspec

from dagship import files
from dagship.engines import changes
from dagship.engines.dbt import tracing
from dagship.engines.dbt.manifest import version_of
from dagship.engines.dbt.project_files import ProjectFiles, own_file
from dagship.engines.dbt.surroundings import Surroundings
from dagship.engines.dbt.tracing import Reach, Tracer
from dagship.engines.dbt.volatile import Volatility

Entry = Mapping[str, Any]

# These keys say when and where the project was parsed. A checksum covers a whole file, which is compared part by part.
OF_THE_PARSE = frozenset({"created_at", "root_path", "build_path", "compiled_path", "checksum"})
# dbt builds nothing from these keys of a node, its config or a column. They count where code can read them, and where
# descriptions are persisted. `unrendered_config` and `primary_key` only repeat what the config and the tests say.
DESCRIBING = frozenset(
    {"description", "source_description", "doc_blocks", "docs", "tags", "group", "access", "patch_path"}
    | {"unrendered_config", "primary_key"}
)
# These keys only document a macro. Its calls are followed, so the list of them adds nothing.
ABOUT_A_MACRO = DESCRIBING | {"meta", "config", "arguments", "path", "original_file_path", "depends_on"}
OF_THE_INVOCATION = frozenset(
    {"generated_at", "invocation_id", "invocation_started_at", "run_started_at"}
    | {"user_id", "send_anonymous_usage_stats", "env"}
)
# These sections hold indexes of the others, docs blocks that are already in descriptions, and what no build includes.
NEVER_BUILT = frozenset({"parent_map", "child_map", "group_map", "docs", "disabled", "selectors"})
# Only code that reads `graph` or calls `metric()` sees these sections.
ONLY_IN_THE_GRAPH = ("exposures", "metrics", "semantic_models", "saved_queries", "groups")
NODE_SECTIONS = ("nodes", "sources", "unit_tests", "functions")

_FORMAT = "2"
_encode = msgspec.json.Encoder().encode
_LOCATION = ("database", "schema", "alias", "identifier", "relation_name")
_META = ("meta", "source_meta")
# These keys are ignored or have an aspect of their own. Any other key of a node is one of its "properties".
_SET_APART = OF_THE_PARSE | DESCRIBING | {*_LOCATION, *_META, "raw_code", "config", "columns", "depends_on"}
_NOT_CONFIG = DESCRIBING | {"meta"}
_NOT_CODE = OF_THE_PARSE | ABOUT_A_MACRO


def of(manifest: Mapping[str, Any], texts: ProjectFiles, surroundings: Surroundings) -> dict[str, dict[str, str]]:
    return _Project(manifest, texts, surroundings).aspects()


class _Project:
    def __init__(self, manifest: Mapping[str, Any], texts: ProjectFiles, surroundings: Surroundings) -> None:
        self._manifest, self._texts, self._surroundings = manifest, texts, surroundings
        self._tracer = Tracer(manifest.get("macros") or {}, texts.packages)
        self._nodes = dict(self._entries(*NODE_SECTIONS))
        self._settings = {package: texts.settings(package) for package in texts.packages}
        declared = [settings.pop("vars", None) for settings in self._settings.values()]
        self._vars = [declared, texts.parsed((texts.name, "vars.yml")), dict(surroundings.vars)]
        # dbt renders a var's value in the node that reads it.
        self._of_vars = self._tracer.of(tracing.templates_in(self._vars))
        self._volatility = Volatility(texts, self._of_vars)
        self._hooks = list(tracing.templates_in(self._settings))
        if "var" in self._tracer.of(self._hooks).words:
            self._hooks += tracing.templates_in(self._vars)
        self._of_hooks = self._tracer.of(self._hooks)
        self._overrides = self._overrides_by_package()
        self._reaches = {key: self._reach(node) for key, node in self._nodes.items()}
        self._macro_hashes: dict[frozenset[str], str] = {}

    def aspects(self) -> dict[str, dict[str, str]]:
        nodes = {key: self._of_node(node, self._reaches[key]) for key, node in self._nodes.items()}
        hooks = {key: nodes.pop(key) for key, node in self._nodes.items() if node["resource_type"] == "operation"}
        for hook in hooks.values():
            # What the hooks reach is judged for all of them together.
            for aspect in ("graph", "macros", "environment variables"):
                hook.pop(aspect, None)
        # Hooks run in every review that builds anything, so what they merely might read need not build everything.
        read_by_hooks = [self._of_hooks.reads_graph and self._graph, self._reached(self._of_hooks)]
        if any(read_by_hooks) and (cheapest := self._cheapest_node()):
            nodes[cheapest][changes.READ_BY_HOOKS] = _hash(read_by_hooks)
        return nodes | {"": self._of_project(hooks)}

    def _of_project(self, hooks: Mapping[str, Any]) -> dict[str, str]:
        manifest = self._manifest
        known = NEVER_BUILT | {*NODE_SECTIONS, *ONLY_IN_THE_GRAPH, "macros", "metadata"}
        disabled = [entry for entries in (manifest.get("disabled") or {}).values() for entry in entries]
        listed = [entry for section in (*NODE_SECTIONS, "macros") for entry in (manifest.get(section) or {}).values()]
        named_by_hooks = Reach(
            macros=self._tracer.meant_by(self._hooks, self._texts.name),
            variable_prefixes=self._of_hooks.variable_prefixes - {""},
        )
        parts = dict(self._surroundings.settings) | {
            "dbt's version": [_without(manifest["metadata"], OF_THE_INVOCATION), self._code_of(self._tracer.built_in)],
            "vars": repr(self._vars),
            "dbt_project.yml": repr(self._settings[self._texts.name]),
            "packages": repr([self._settings[package] for package in self._texts.packages[1:]]),
            "on-run hooks or the query comment": [sorted(hooks.items()), self._reached(named_by_hooks)],
            "files that belong to no node": [
                (file, files.sha256(data)) for file, data in self._texts.untraced(listed + disabled).items()
            ],
            "other parts of dbt's manifest": _without(manifest, known),
        }
        return {changes.FORMAT: _FORMAT} | {name: _hash(value) for name, value in parts.items()}

    def _of_node(self, node: Entry, reach: Reach) -> dict[str, str]:
        config, kind = node.get("config") or {}, node["resource_type"]
        # An on-run hook is not configured by its own code.
        is_volatile = self._volatility.in_config(node, Reach() if kind == "operation" else reach)
        # A source's properties all come from its YAML, for which its config then stands.
        is_volatile_source = kind == "source" and is_volatile
        aspects = {
            "data" if kind == "seed" else "SQL": _hash(self._body(node)),
            "config": _hash(self._as_written(node) if is_volatile else _without(config, _NOT_CONFIG)),
            "materialization": _hash(config.get("materialized")),
            "location": _hash([node.get(key) for key in _LOCATION]),
            "parents": _hash(_parents(node)),
            "properties": _hash(None if is_volatile_source else _without(node, _SET_APART)),
            **self._reached(reach),
        }
        if reach.reads_graph:
            aspects["graph"] = self._graph

        # A Python model can ask for any key of its config.
        is_read = reach.reads_own_node or (node.get("language") == "python" and "config." in node["raw_code"])
        is_shown = any((config.get("persist_docs") or {}).values()) or self._hooks_read_nodes
        documentation = self._documentation(node, is_volatile=is_volatile, in_full=is_read or is_shown)
        if (node.get("contract") or config.get("contract") or {}).get("enforced"):
            aspects["columns"] = _hash([[column.get("name") for column in _columns(node)], _declared_columns(node)])
        if is_read:
            aspects["meta or documentation"] = _hash(documentation)
        elif kind == "source":
            # An adapter can take a source's place from its meta, as DuckDB's does.
            aspects["meta"] = _hash(self._documentation(node, is_volatile=is_volatile, in_full=False))
        elif config.get("materialized") != "ephemeral":
            aspects[changes.DOCUMENTATION] = _hash(documentation)
        return aspects

    def _body(self, node: Entry) -> Any:
        if node["resource_type"] != "seed":
            return node.get("raw_code")
        # dbt's own checksum of a large seed is that of its path.
        data = self._texts.content.get(own_file(node))
        return [node.get("raw_code"), node.get("checksum") if data is None else files.sha256(data)]

    def _as_written(self, entry: Entry) -> str:
        """Return the YAML that a volatile config was rendered from."""
        return repr([self._volatility.project_configs(entry), _undescribed(self._volatility.properties(entry))])

    def _documentation(self, node: Entry, *, is_volatile: bool, in_full: bool) -> Any:
        """Return meta and declared columns, which an adapter may read. `in_full` adds all that only describes."""
        if is_volatile and not in_full:
            return None
        if is_volatile and self._volatility.in_properties(node):
            return [repr(self._volatility.properties(node)), self._docs_blocks]
        if is_volatile:
            return [node.get("description"), node.get("source_description"), _columns(node)]
        config = node.get("config") or {}
        metas = [node.get("meta"), node.get("source_meta"), config.get("meta")]
        if in_full:
            described = [part.get(key) for part in (node, config) for key in sorted(DESCRIBING)]
            return [metas, _columns(node), described]
        # `meta.dagship` is for the node's task in Airflow.
        return [[_without(meta, {"dagship"}) if meta else {} for meta in metas], _declared_columns(node)]

    def _reach(self, node: Entry) -> Reach:
        config = node.get("config") or {}
        # dbt renders a test's arguments even without braces. Elsewhere a search of the JSON saves the slower walk.
        rest = [config, *(node[key] for key in node.keys() - _SET_APART if key != "test_metadata")]
        encoded = _encode(rest)
        may_render = b"{{" in encoded or b"{%" in encoded
        templates = tracing.templates_in([node.get("raw_code"), node.get("test_metadata"), may_render and rest])
        implied = self._tracer.for_config(config, self._may_replace_materializations)
        implied += self._overrides.get(node["package_name"], ())
        reach = self._tracer.of(templates, [*tracing.listed_macros(node), *implied])
        return tracing.joined([reach, self._of_vars]) if "var" in reach.words else reach

    def _reached(self, reach: Reach) -> dict[str, str]:
        aspects = {}
        if reach.macros:
            if reach.macros not in self._macro_hashes:
                macros = {key: self._tracer.macros[key] for key in reach.macros}
                self._macro_hashes[reach.macros] = self._code_of(macros)
            aspects["macros"] = self._macro_hashes[reach.macros]
        if reach.variable_prefixes:
            aspects["environment variables"] = _hash(
                self._surroundings.variables_starting_with(reach.variable_prefixes)
            )
        return aspects

    def _code_of(self, macros: Mapping[str, Entry]) -> str:
        return _hash([_without(macros[key], _NOT_CODE) for key in sorted(macros)])

    def _overrides_by_package(self) -> dict[str, list[str]]:
        """A package's overrides apply to its own nodes. The project's apply to all, as do those that it dispatches to."""
        dispatch = self._settings[self._texts.name].get("dispatch") or ()
        for_all = {self._texts.name, *(package for rule in dispatch for package in rule.get("search_order", ()))}
        owners = {key: self._tracer.macros[key]["package_name"] for key in self._tracer.overrides()}
        return {
            package: [key for key, owner in owners.items() if owner == package or owner in for_all]
            for package in self._texts.packages
        }

    @cached_property
    def _may_replace_materializations(self) -> list[str]:
        """From 1.8 on, dbt lets a package replace one of its own materializations only if a flag says so."""
        flags = self._settings[self._texts.name].get("flags") or {}
        is_recent = version_of(self._manifest["metadata"].get("dbt_version", "")) >= (1, 8)
        is_explicit = flags.get("require_explicit_package_overrides_for_builtin_materializations", is_recent)
        return [self._texts.name] if is_explicit is True else self._texts.packages

    @cached_property
    def _hooks_read_nodes(self) -> bool:
        """An on-run hook gets the nodes in `graph` and `results`, and the query comment gets `node`."""
        return self._of_hooks.reads_graph or not self._of_hooks.words.isdisjoint(("results", "node"))

    @cached_property
    def _graph(self) -> str:
        hashes = {}
        for key, entry in self._entries(*NODE_SECTIONS, *ONLY_IN_THE_GRAPH):
            whole: Any = _without(entry, OF_THE_PARSE | {"depends_on"})
            if self._volatility.in_config(entry, self._reaches.get(key, Reach())):
                documentation = self._documentation(entry, is_volatile=True, in_full=True)
                whole = [entry.get("raw_code"), entry.get("fqn"), self._as_written(entry), documentation]
                whole += [self._reached(self._reaches.get(key, Reach())), [entry.get(name) for name in _LOCATION]]
            hashes[key] = _hash([whole, _parents(entry)])
        return _hash(sorted(hashes.items()))

    @cached_property
    def _docs_blocks(self) -> str:
        return _hash(sorted((key, block.get("block_contents")) for key, block in self._entries("docs")))

    def _cheapest_node(self) -> str | None:
        """Pick a node whose build makes dbt run its hooks. A view is preferred, and then a seed."""
        costs = {"view": 0, "seed": 1}
        candidates = [
            (costs.get(node["config"].get("materialized"), 2), key)
            for key, node in self._nodes.items()
            if node["resource_type"] == "seed"
            or (node["resource_type"] == "model" and node["raw_code"] and node["config"]["materialized"] != "ephemeral")
        ]
        return min(candidates)[1] if candidates else None

    def _entries(self, *sections: str) -> Iterator[tuple[str, Entry]]:
        """A full parse leaves the tests of a disabled model among the nodes, and a partial parse does not."""
        for section in sections:
            for key, entry in (self._manifest.get(section) or {}).items():
                if (entry.get("config") or {}).get("enabled") is not False:
                    yield key, entry


def _parents(node: Entry) -> list[Any]:
    depends_on = node.get("depends_on") or {}
    return [sorted(depends_on.get("nodes") or ()), _without(depends_on, {"nodes", "macros"})]


def _columns(node: Entry) -> list[Entry]:
    return list((node.get("columns") or {}).values())


def _declared_columns(node: Entry) -> list[Any]:
    """Return the columns that say more than their name and what describes them."""
    declared = []
    for column in _columns(node):
        config = column.get("config") or {}
        facts = [(key, value) for part in (column, config) for key, value in part.items() if value or value is False]
        if facts := [(key, value) for key, value in facts if key not in DESCRIBING and key not in ("name", "config")]:
            declared.append([column.get("name"), facts])
    return declared


def _undescribed(value: Any) -> Any:
    """Return a resource's YAML without its own description and those of its columns."""
    if isinstance(value, list):
        return list(map(_undescribed, value))
    if not isinstance(value, dict):
        return value
    return {
        key: _undescribed(item) if key in ("columns", "tables") else item
        for key, item in value.items()
        if key != "description"
    }


def _without(entry: Entry, keys: Set[str]) -> dict[str, Any]:
    """Return the entry without `keys`, sorted by key. The order within a value stays, since a loop over it shows it."""
    return {key: entry[key] for key in sorted(entry.keys() - keys)}


def _hash(value: Any) -> str:
    return files.sha256(_encode(value))[:12]
