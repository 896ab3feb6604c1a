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
from dagship.errors import BadInput, Where


@dataclass(frozen=True)
class Compiled:
    manifest: Manifest
    path: Path
    known_adapter_version: str | None
    was_reused: bool

    @property
    def adapter_version(self) -> str | None:
        """An image's requirements pin this version. It is None only for dbt 2, which has its adapters built in."""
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
        texts = [data.decode(errors="replace") for data in contents if b"env_var" in data]
        return [*texts, json.dumps(self.settings.vars)]

    @cached_property
    def used_variables(self) -> dict[str, bool]:
        """This says of each variable that the files read whether they ever do so without a default."""
        is_required: dict[str, bool] = {}
        for text in self._texts_with_env_var:
            for match in jinja.ENV_VAR.finditer(text):
                name, has_default = match[1], bool(match[2])
                is_required[name] = is_required.get(name, False) or not has_default
        return dict(sorted(is_required.items()))

    @cached_property
    def parser(self) -> Target:
        """This is the environment's own target, with no secret in reach."""
        return Target(
            program=self.program,
            root=self.settings.root,
            folder=private_dir(self.settings, "parse"),
            profile=self.profile,
            variables=variables.filled_for_parsing(self.settings.vars, self.settings),
            env=variables.for_parsing(self.settings, self.profile, self.used_variables),
            used_variables=self.used_variables,
        )

    def live(self, name: str, profile: Profile | None = None, **env: str) -> Target:
        """Return a target with real credentials, which works in a private folder called `name`."""
        return Target(
            program=self.program,
            root=self.settings.root,
            folder=private_dir(self.settings, name),
            profile=profile or self.profile,
            variables=variables.filled_for_running(self.settings.vars, self.settings),
            env=variables.for_running(self.settings, self.profile, self.used_variables) | env,
            used_variables=self.used_variables,
        )

    def on_day(self, target: Target, day: date) -> Target:
        """Return a live target whose vars and variables are those of Airflow's run for another day."""
        usual = variables.for_running(self.settings, self.profile, self.used_variables)
        on_that_day = variables.for_running(self.settings, self.profile, self.used_variables, day)
        differing = dict(on_that_day.items() - usual.items())
        return replace(
            target,
            variables=variables.filled_for_running(self.settings.vars, self.settings, day),
            env={**target.env, **differing},
        )

    def warm(self) -> Target:
        """Return the environment's live target, which starts from the parse that `compile` made."""
        target = self.live("live")
        cache = self.parser.output / PARSE_CACHE
        if cache.exists() and not (target.output / PARSE_CACHE).exists():
            files.write(target.output / PARSE_CACHE, cache.read_bytes())
        return target

    def load(self, path: Path) -> Manifest:
        return manifest.load(path, self.settings.root, self.project.name, self.project.packages_folder)

    def after_parse(self, target: Target, parsed: Manifest) -> Manifest:
        """Return the manifest that `target` has just parsed, or that of a full parse if this one cannot be right."""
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
        """It is the same on every machine. It holds the aspects, so what a review calls a change makes a new release."""
        return files.fingerprint(files.tree_hash(self.sources), files.tree_hash(self.package_sources), self.aspects)

    @property
    def _manifest_path(self) -> Path:
        return self.settings.build / "engine" / "manifest.json"

    @property
    def _stamp_path(self) -> Path:
        return self._manifest_path.with_name("compiled.json")

    @property
    def is_current(self) -> bool:
        """Tell whether build/ holds the manifest of these inputs."""
        # Working out the inputs also installs the project's packages.
        inputs = self.inputs
        if not (self._stamp_path.exists() and self._manifest_path.exists()):
            return False
        stamp = json.loads(self._stamp_path.read_bytes())
        if "adapter_version" not in stamp:
            return False
        return (stamp["inputs"], stamp["size"]) == (inputs, self._manifest_path.stat().st_size)

    @cached_property
    def compiled(self) -> Compiled:
        shown = self.profile.without_secrets() if self.profile.is_own_file else self.profile
        files.write(self.settings.build / "profiles" / "profiles.yml", shown.text())
        path = self._manifest_path
        was_reused = self.is_current
        loaded = self.load(path) if was_reused else self._parse_into_build()
        if not any(node.is_built for node in loaded.nodes.values()):
            raise BadInput("the project has no model, seed or snapshot", self.project.tree.where, "Check model-paths.")
        _refuse_stand_ins_in_locations(loaded)
        naming.check(loaded, self.project, self.profile.target, self.settings)
        return Compiled(
            manifest=loaded,
            path=path,
            known_adapter_version=json.loads(self._stamp_path.read_bytes())["adapter_version"],
            was_reused=was_reused,
        )

    def _parse_into_build(self) -> Manifest:
        """Run `dbt parse`, and keep its manifest in build/ with a stamp that says what it was made from."""
        self._stamp_path.unlink(missing_ok=True)
        adapter_version = self._adapter_version(self.parser.call("parse", "--write-json"))
        written = self.parser.output / "manifest.json"
        loaded = self.after_parse(self.parser, self.load(written))
        files.write(self._manifest_path, written.read_bytes())
        stamp = {"inputs": self.inputs, "size": self._manifest_path.stat().st_size, "adapter_version": adapter_version}
        files.write(self._stamp_path, json.dumps(stamp))
        return loaded

    def _adapter_version(self, parse: Answer) -> str | None:
        if installed := program.installed_version(self.program, program.adapter_package(self.profile.adapter)):
            return installed
        # dbt reports it as "=1.9.0", and masks any part of that which equals a secret.
        versions = parse.texts(events.ADAPTER, "adapter_version")
        if not versions:
            return None
        reported = versions[0].removeprefix("=")
        return reported if re.fullmatch(r"\d+\.\d+[\w.+-]*", reported) else None

    def selections(self, wanted: Sequence[tuple[Sequence[str], Where]]) -> list[set[str]]:
        """Return what `dbt ls` selects for each list of arguments. The answer is saved until its inputs change."""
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
        """This is the hash of all that a parse on this machine reads."""
        env = self.parser.env
        computes_names = any(map(tracing.computes_variable_names, self._texts_with_env_var))
        in_dotenv = surroundings.dotenv(self.settings.root)
        # A project that computes the name of a variable may read any of them.
        names = {*env, *in_dotenv} if computes_names else self.used_variables.keys() | self.profile.variable_names()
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
            target = Target(
                program=self.program,
                root=self.settings.root,
                folder=stamp.parent,
                profile=self.profile,
                variables=variables.filled_for_parsing(self.settings.vars, self.settings),
                env=env,
            )
            target.call("deps")
            files.write(stamp, self._package_state())

    def _package_state(self) -> str:
        installed = (self.settings.root / self.project.packages_folder).glob(f"*/{PROJECT_FILE}")
        return files.fingerprint(self.project.package_files(), {str(path): path.read_bytes() for path in installed})


def _refuse_stand_ins_in_locations(loaded: Manifest) -> None:
    for node in loaded.nodes.values():
        if node.is_built and STAND_IN in node.location.lower():
            raise BadInput(
                f"where {node.name} is built depends on a secret or on an Airflow Variable",
                loaded.where(node),
                "Give the value in `envs` or `vars`, under a name that does not look like a secret's.",
            )
