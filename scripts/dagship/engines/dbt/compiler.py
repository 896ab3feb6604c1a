"""Dependencies, then `dbt parse`, each only when its inputs have changed."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from dagship import files
from dagship.config import jinja
from dagship.config.settings import Settings
from dagship.engines.base import STAND_IN, private_dir
from dagship.engines.dbt import aspects, events, manifest, naming, program, surroundings, tracing, variables
from dagship.engines.dbt.events import Answer
from dagship.engines.dbt.manifest import Manifest
from dagship.engines.dbt.profile import Profile
from dagship.engines.dbt.project import PROJECT_FILE, DbtProject
from dagship.engines.dbt.project_files import ProjectFiles
from dagship.engines.dbt.target import PARSE_CACHE, Target
from dagship.errors import BadInput, Problem, Where


@dataclass(frozen=True)
class Compiled:
    manifest: Manifest
    path: Path
    known_adapter_version: str | None
    was_reused: bool

    @property
    def adapter_version(self) -> str | None:
        """For an image's requirements. It is None only for dbt 2, which has its adapters built in."""
        if self.known_adapter_version is None and self.manifest.dbt_version < (2,):
            raise BadInput(
                "cannot tell the version of dbt's adapter, which the image has to pin",
                fix="Install dbt in a virtual environment, or set dbt_version in dbt.yml.",
            )
        return self.known_adapter_version


@dataclass(frozen=True)
class Compiler:
    settings: Settings
    project: DbtProject
    profile: Profile

    @cached_property
    def program(self) -> str:
        return program.find(self.settings, self.profile.adapter)

    @cached_property
    def sources(self) -> dict[str, bytes]:
        return self.project.sources()

    @cached_property
    def package_sources(self) -> dict[str, bytes]:
        self.install_packages()
        return self.project.package_sources()

    @cached_property
    def _texts_with_env_var(self) -> list[str]:
        contents = (*self.sources.values(), *self.package_sources.values(), *self.project.package_files().values())
        return [data.decode(errors="replace") for data in contents if b"env_var" in data] + [
            json.dumps(self.settings.vars)
        ]

    @cached_property
    def used_variables(self) -> dict[str, bool]:
        """Each variable that the files read, and whether they ever do so without a default."""
        uses = {(match[1], not match[2]) for text in self._texts_with_env_var for match in jinja.ENV_VAR.finditer(text)}
        return dict(sorted(uses))

    @cached_property
    def parser(self) -> Target:
        """The environment's own target, with no secret in reach."""
        return Target(
            self.program,
            self.settings.root,
            private_dir(self.settings, "parse"),
            self.profile,
            variables.filled_for_parsing(self.settings.vars, self.settings),
            variables.for_parsing(self.settings, self.profile, self.used_variables),
            used_variables=self.used_variables,
        )

    def live(self, name: str, profile: Profile | None = None, **env: str) -> Target:
        """A target with real credentials."""
        return Target(
            self.program,
            self.settings.root,
            private_dir(self.settings, name),
            profile or self.profile,
            variables.filled_for_running(self.settings.vars, self.settings),
            variables.for_running(self.settings, self.profile, self.used_variables) | env,
            used_variables=self.used_variables,
        )

    def on_day(self, target: Target, day: date) -> Target:
        """A live target whose vars and variables are those of Airflow's run for another day."""
        usual = variables.for_running(self.settings, self.profile, self.used_variables)
        then = variables.for_running(self.settings, self.profile, self.used_variables, day)
        return replace(
            target,
            variables=variables.filled_for_running(self.settings.vars, self.settings, day),
            env={**target.env, **dict(then.items() - usual.items())},
        )

    def warm(self) -> Target:
        """The environment's live target, which starts from the parse that `compile` made."""
        target = self.live("live")
        cache = self.parser.output / PARSE_CACHE
        if cache.exists() and not (target.output / PARSE_CACHE).exists():
            files.write(target.output / PARSE_CACHE, cache.read_bytes())
        return target

    def load(self, path: Path) -> Manifest:
        return manifest.load(path, self.settings.root, self.project.name, self.project.packages_folder)

    def after_parse(self, target: Target, parsed: Manifest) -> Manifest:
        """The manifest that `target` has just parsed, or that of a full parse if this one cannot be right."""
        if not parsed.lacks_a_parent:
            return parsed
        (target.output / PARSE_CACHE).unlink(missing_ok=True)
        if target.session:
            # A dbt that is kept open holds on to its parse.
            target.session.close()
        target.call("parse", "--write-json", quiet=True)
        return self.load(target.output / "manifest.json")

    @cached_property
    def aspects(self) -> dict[str, dict[str, str]]:
        compiled = self.compiled
        around = surroundings.of(
            self.settings,
            self.profile,
            self.parser,
            dbt_version=compiled.manifest.dbt_version,
            adapter_version=compiled.known_adapter_version,
        )
        packages = {package.name: folder for folder, package in self.project.installed_packages().items()}
        texts = ProjectFiles(self.project.name, self.sources, packages, self.package_sources)
        return aspects.of(manifest.decode(compiled.path, dict[str, Any]), texts, around)

    @cached_property
    def fingerprint(self) -> str:
        """The same on every machine. It holds the aspects, so whatever a review calls a change makes a new release."""
        return files.fingerprint(files.tree_hash(self.sources), files.tree_hash(self.package_sources), self.aspects)

    @property
    def _manifest_path(self) -> Path:
        return self.settings.build / "engine" / "manifest.json"

    @property
    def _stamp_path(self) -> Path:
        return self._manifest_path.with_name("compiled.json")

    @property
    def is_current(self) -> bool:
        """Whether build/ holds the manifest of these inputs."""
        inputs, path = self.inputs, self._manifest_path
        stamp = json.loads(self._stamp_path.read_bytes()) if self._stamp_path.exists() and path.exists() else {}
        return "adapter_version" in stamp and (stamp["inputs"], stamp["size"]) == (inputs, path.stat().st_size)

    @cached_property
    def compiled(self) -> Compiled:
        shown = self.profile.without_secrets() if self.profile.is_own_file else self.profile
        files.write(self.settings.build / "profiles" / "profiles.yml", shown.text())
        path = self._manifest_path
        if not (was_reused := self.is_current):
            self._stamp_path.unlink(missing_ok=True)
            adapter_version = self._adapter_version(self.parser.call("parse", "--write-json"))
            loaded = self.after_parse(self.parser, self.load(self.parser.output / "manifest.json"))
            files.write(path, (self.parser.output / "manifest.json").read_bytes())
            stamp = {"inputs": self.inputs, "size": path.stat().st_size, "adapter_version": adapter_version}
            files.write(self._stamp_path, json.dumps(stamp))
        else:
            loaded = self.load(path)
        if not any(node.is_built for node in loaded.nodes.values()):
            raise BadInput("the project has no model, seed or snapshot", self.project.tree.where, "Check model-paths.")
        BadInput.raise_all(_decided_by_stand_ins(loaded))
        naming.check(loaded, self.project, self.profile.target, self.settings)
        return Compiled(
            manifest=loaded,
            path=path,
            known_adapter_version=json.loads(self._stamp_path.read_bytes())["adapter_version"],
            was_reused=was_reused,
        )

    def _adapter_version(self, parse: Answer) -> str | None:
        if installed := program.installed_version(self.program, program.adapter_package(self.profile.adapter)):
            return installed
        # dbt reports it as "=1.9.0", and masks any part of that which equals a secret.
        reported = "".join(parse.texts(events.ADAPTER, "adapter_version")[:1]).removeprefix("=")
        return reported if re.fullmatch(r"\d+\.\d+[\w.+-]*", reported) else None

    def selections(self, wanted: Sequence[tuple[Sequence[str], Where]]) -> list[set[str]]:
        """What `dbt ls` selects for each list of arguments."""
        saved = self.compiled.path.with_name("selections.json")
        inputs = files.fingerprint(self.inputs, [arguments for arguments, _ in wanted])
        stamp = json.loads(saved.read_bytes()) if saved.exists() else {}
        if stamp.get("inputs") != inputs:
            with self.parser.for_questions(self.project.flags).kept_open() as parser:
                parser.call("parse", "--no-write-json", quiet=True)
                stamp = {"inputs": inputs, "nodes": [parser.unique_ids(*selection) for selection in wanted]}
            if unknown := set().union(*stamp["nodes"]) - self.compiled.manifest.nodes.keys():
                raise BadInput(
                    f"dbt selected {min(unknown)}, which is not in its manifest",
                    wanted[0][1],
                    "Install dbt in a virtual environment, or set dbt_version in dbt.yml.",
                )
            files.write(saved, json.dumps(stamp))
        return list(map(set, stamp["nodes"]))

    @cached_property
    def inputs(self) -> str:
        """The hash of all that a parse on this machine reads."""
        env = self.parser.env
        computed = any(map(tracing.computes_variable_names, self._texts_with_env_var))
        in_dotenv = surroundings.dotenv(self.settings.root)
        names = (
            {*env, *in_dotenv}
            if computed
            else self.used_variables.keys() | {name for name, *_ in self.profile.variables()}
        )
        return files.fingerprint(
            files.tree_hash(self.sources),
            files.tree_hash(self.package_sources),
            self.profile.without_secrets().text(),
            self.parser.variables,
            {name: env.get(name, in_dotenv.get(name)) for name in names},
            program.identity(self.program),
        )

    def install_packages(self) -> None:
        if not self.project.declared_packages():
            return
        stamp = private_dir(self.settings, "deps") / "installed"
        if not stamp.exists() or stamp.read_text() != self._package_state():
            stamp.unlink(missing_ok=True)
            # Private packages need real secrets, the warehouse's profile needs none.
            env = variables.for_parsing(self.settings, self.profile, ()) | dict(os.environ)
            parse_vars = variables.filled_for_parsing(self.settings.vars, self.settings)
            Target(self.program, self.settings.root, stamp.parent, self.profile, parse_vars, env).call("deps")
            files.write(stamp, self._package_state())

    def _package_state(self) -> str:
        installed = (self.settings.root / self.project.packages_folder).glob(f"*/{PROJECT_FILE}")
        return files.fingerprint(self.project.package_files(), {str(path): path.read_bytes() for path in installed})


def _decided_by_stand_ins(loaded: Manifest) -> list[Problem]:
    return [
        Problem(
            f"where {node.name} is built depends on a secret or on an Airflow Variable",
            loaded.where(node),
            "Give the value in `envs` or `vars`, under a name that does not look like a secret's.",
        )
        for node in loaded.nodes.values()
        if node.is_built and STAND_IN in node.location.lower()
    ][:1]
