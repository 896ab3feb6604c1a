"""What a piece of Jinja can reach, judged by the names in its text.

dbt's `depends_on` holds only the calls that it saw while parsing. It lacks those under `{% if execute %}` and in hooks.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dagship import order

_STRING = r"""(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')"""
_FLAT = rf"""{_STRING}|[^"'{{}}]++"""
_DICTIONARY = rf"\{{(?:{_FLAT}|\{{(?:{_FLAT})*+\}})*+\}}"
# This matches a Jinja comment, or code, which goes into the first group. Where the end of the code is in doubt, the
# rest of the text counts as code.
_TAG = re.compile(
    rf"""\{{\#.*?\#\}}|(
        \{{%[-+]?\s*raw\b.*
        |\{{%(?:{_STRING}|[^"'%]++|%(?!\}}))*+(?:%\}}|.*)
        |\{{\{{(?:{_FLAT}|{_DICTIONARY})*+(?:\}}\}}|.*)
    )""",
    re.DOTALL | re.VERBOSE,
)
_STRINGS = re.compile(_STRING, re.DOTALL)
# dbt renders a test's argument of this form although it has no braces.
_BARE_CALL = re.compile(r"\s*(env_var|ref|var|source|doc)\s*\(")
_WORD = re.compile(r"\w+")
_CALLED = re.compile(r"(?<![.\w|])(\w+)\(|dispatch\(\s*['\"](\w+)")
_COMPUTED_MACRO = re.compile(
    r"(?<![.\w])(context|render|adapter_macro)\b|\b(attr|execute_macro)\b"
    r"|\bdispatch\b(?!\(\s*(macro_name\s*=\s*)?''\s*[,)])"
)
_GRAPH = re.compile(r"\bgraph\b|(?<![.\w])metric\s*\(")
_OWN_NODE = re.compile(r"(?<![.\w])(model\b(?!\s*=[^=])|config\b(?!\s*\())|\bbuiltins\.(model|config)\b")
# This matches any use of env_var but a call with one plain name. The group is the name's start, where that is certain.
_COMPUTED_VARIABLE = re.compile(
    r"""\benv_var\b(?!\(\s*(?:'[^'\\]*'|"[^"\\]*")\s*[,)])(?:\(\s*['"](\w+)['"]\s*[~+](?![^}]*\b(?:if|or|and)\b))?"""
)


@dataclass(frozen=True)
class Reach:
    # These are the words of the code and of its strings. Any of them may name a macro.
    words: frozenset[str] = frozenset()
    macros: frozenset[str] = frozenset()
    # The computed names of environment variables begin with these. "" stands for any name.
    variable_prefixes: frozenset[str] = frozenset()
    reads_graph: bool = False
    # Code reads its node through `model` or `config`, which hold the node's descriptions, tags and meta.
    reads_own_node: bool = False


def joined(reaches: Collection[Reach], macros: Iterable[str] = ()) -> Reach:
    return Reach(
        words=frozenset().union(*(reach.words for reach in reaches)),
        macros=frozenset(macros).union(*(reach.macros for reach in reaches)),
        variable_prefixes=frozenset().union(*(reach.variable_prefixes for reach in reaches)),
        reads_graph=any(reach.reads_graph for reach in reaches),
        reads_own_node=any(reach.reads_own_node for reach in reaches),
    )


def computes_variable_names(text: str) -> bool:
    return _COMPUTED_VARIABLE.search(text) is not None


def templates_in(value: Any) -> Iterator[str]:
    """Yield each text within `value` that dbt could render."""
    if isinstance(value, str):
        if _BARE_CALL.match(value):
            yield f"{{{{ {value} }}}}"
        elif "{{" in value or "{%" in value:
            yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            if item:
                yield from templates_in(item)


def listed_macros(entry: Mapping[str, Any]) -> list[str]:
    return (entry.get("depends_on") or {}).get("macros") or []


def _code(text: str) -> str:
    return "\n".join(_TAG.findall(text))


def _names(macro: Mapping[str, Any]) -> list[str]:
    """`postgres__cents` also answers to `cents`, through dispatch."""
    parts = macro["name"].split("__")
    return ["__".join(parts[start:]) for start in range(len(parts))]


class Tracer:
    """It follows names through the macros of the project and its packages. A name stands for each macro that has it."""

    def __init__(self, macros: Mapping[str, Any], packages: Collection[str]) -> None:
        self.macros = {key: macro for key, macro in macros.items() if macro["package_name"] in packages}
        self.built_in = {key: macro for key, macro in macros.items() if key not in self.macros}
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for key, macro in self.macros.items():
            for name in _names(macro):
                self._by_name[name].append(key)
        # The pattern matches a package that is indexed or passed around, instead of being followed by a macro's name.
        namespaces = "|".join(map(re.escape, ["builtins", *packages]))
        self._loose_package = re.compile(rf"(?<![.\w])({namespaces})\b(?!\.(?!(get|items|values)\()\w)")
        self._direct: dict[str, Reach] = {}
        self._whole: dict[frozenset[str], Reach] = {}

    def of(self, templates: Iterable[str], macros: Iterable[str] = ()) -> Reach:
        """Return all that these texts and macros can reach."""
        direct, listed = [self._read(text) for text in templates], self.macros.keys() & macros
        start = direct[0] if len(direct) == 1 and not listed else joined(direct, listed)
        if not start.macros:
            return start
        if start.macros not in self._whole:
            reached = order.reach(self._calls, start.macros)
            self._whole[start.macros] = joined([self._read(self.macros[key]["macro_sql"]) for key in reached], reached)
        return joined([start, self._whole[start.macros]])

    def meant_by(self, templates: Iterable[str], project: str) -> frozenset[str]:
        """Return the macros that these texts reach, where a name that a package computes means one of its own."""
        by_package: dict[str, set[str]] = defaultdict(set)
        for key, macro in self.macros.items():
            by_package[macro["package_name"]].add(key)
        calls = dict(self._calls)
        for key, macro in self.macros.items():
            if macro["package_name"] != project:
                within_package = calls[key] & by_package[macro["package_name"]]
                calls[key] = within_package | self._named(self._read(macro["macro_sql"]).words)
        return frozenset(order.reach(calls, [key for text in templates for key in self._read(text).macros]))

    def _named(self, words: Iterable[str]) -> frozenset[str]:
        return frozenset(key for word in words for key in self._by_name.get(word, ()))

    @cached_property
    def _calls(self) -> dict[str, frozenset[str]]:
        return {
            key: self._read(macro["macro_sql"]).macros | (self.macros.keys() & listed_macros(macro))
            for key, macro in self.macros.items()
        }

    def for_config(self, config: Mapping[str, Any], may_replace: Collection[str]) -> list[str]:
        """Return the macros that dbt finds by a name in a node's config.

        Only the packages in `may_replace` can override a materialization that dbt has built in.
        """
        names = [f"get_incremental_{config.get('incremental_strategy')}_sql"]
        names.append(f"snapshot_{str(config.get('strategy')).rpartition('.')[2]}_strategy")
        keys = [key for name in names for key in self._by_name.get(name, ())]
        prefix = f"materialization_{config.get('materialized')}_"
        is_built_in = f"macro.dbt.{prefix}default" in self.built_in
        for key, macro in self._materializations.items():
            if macro["name"].startswith(prefix) and (not is_built_in or macro["package_name"] in may_replace):
                keys.append(key)
        return keys

    @cached_property
    def _materializations(self) -> dict[str, Any]:
        return {key: macro for key, macro in self.macros.items() if macro["name"].startswith("materialization_")}

    def overrides(self) -> list[str]:
        """Return the macros that dbt may call in place of its own, with no node naming them."""
        if not self.macros:
            return []
        names = {name for macro in self.built_in.values() for name in _names(macro)}
        for macro in self.built_in.values():
            names.update(*_CALLED.findall(_code(macro["macro_sql"])))
        return sorted(
            key
            for name in names & self._by_name.keys()
            for key in self._by_name[name]
            # A node leads to these two kinds by its config and by its code.
            if not name.startswith(("materialization_", "test_"))
        )

    def _read(self, text: str) -> Reach:
        """Return what one text names by itself, without following any macro."""
        if text not in self._direct:
            code = _code(text)
            words, bare = frozenset(_WORD.findall(code)), _STRINGS.sub("''", code)
            computes = bool(_COMPUTED_MACRO.search(bare) or self._loose_package.search(bare))
            is_whole_context = computes and "context" in words
            prefixes = _COMPUTED_VARIABLE.findall(code) if "env_var" in words else []
            self._direct[text] = Reach(
                words=words,
                macros=frozenset(self.macros) if computes else self._named(words),
                variable_prefixes=frozenset(prefixes),
                reads_graph=bool(_GRAPH.search(bare)) or (is_whole_context and "graph" in words),
                reads_own_node=is_whole_context or bool(_OWN_NODE.search(bare)),
            )
        return self._direct[text]
