"""The Airflow that `verify` installs: the configured version, or the one that the environment's package list has."""

import re
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dagship import files
from dagship.config.settings import Settings
from dagship.engines import airflow_packages
from dagship.engines.airflow_packages import AIRFLOW, PackageList, canonical
from dagship.errors import BadInput, DagshipError, Problem, ServiceFailed, Where
from dagship.system import process, pythons, toolbox

# Generated DAGs take their operators from this provider where it is installed, on Airflow 2 as well.
_STANDARD = f"{AIRFLOW}-providers-standard"
_NAMED_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:$|[\[<>=!~;@(])")
_PIN = re.compile(r"^[\w.-]+==\S+$", re.MULTILINE)


@dataclass(frozen=True)
class Installation:
    requirements: tuple[str, ...]
    where: Where = field(compare=False)
    # These pin the environment's versions, but only of packages that the requirements bring in.
    # A binding pin must hold, and a preferred one gives way in a conflict.
    binding: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()

    def python(self) -> str:
        """Installs it, unless the cache has it."""
        requirements = self._resolved() if self.binding else self.requirements
        return str(toolbox.environment("airflow", requirements, self.where) / "python")

    def _resolved(self) -> list[str]:
        other_pythons = pythons.instead_of_own(self.requirements)
        minor = other_pythons.newest if other_pythons else sys.version_info.minor
        python = f"3.{minor}"
        key = files.fingerprint(self.requirements, self.binding, self.preferred, python)[:12]
        folder = toolbox.once(f"airflow-versions-{key}", lambda folder: self._resolve(folder, python))
        pins = (folder / "pins.txt").read_text().split()
        # A requirement that is an address or a path has no pin, and may hold a token that the cache must not keep.
        return list(dict.fromkeys([*self.requirements, *pins]))

    def _resolve(self, folder: Path, python: str) -> None:
        """A vendor's build of Airflow can have libraries that the public one refuses, so those are only preferred."""
        from uv import find_uv_bin

        pins = folder / "pins.txt"
        constraints = folder / "constraints.txt"
        files.write(constraints, "\n".join(self.binding))
        command = [find_uv_bin(), "pip", "compile", "-", "--quiet", "--no-header", "--no-annotate"]
        command += ["--python-version", python, "--constraint", str(constraints), "--output-file", str(pins)]
        # The list may come from another Python. A library that would have to be compiled for this one gives way.
        for options in (["--only-binary", ":all:"], []):
            # uv keeps the versions that its output file already has, where it can.
            files.write(pins, "\n".join(self.preferred))
            done = process.capture([*command, *options], folder, stdin="\n".join(self.requirements))
            if not done.code:
                files.write(pins, "\n".join(_PIN.findall(pins.read_text())))
                return
        kind: type[DagshipError] = BadInput if "No solution found" in done.errors else ServiceFailed
        raise kind(f"cannot install the listed versions\n{done.errors.strip()}", self.where)


def package_list(settings: Settings) -> PackageList | None:
    name = settings.airflow.installed_packages
    if name is None:
        return None
    if not (settings.root / name).is_file():
        where = settings.where("airflow", "installed_packages")
        raise BadInput(f"there is no file {name}", where, "Give its path from the project's folder.")
    return airflow_packages.read(settings.root / name)


def version(settings: Settings, listed: PackageList | None) -> str:
    """Airflow's version, such as `2.11.1` or `3`."""
    configured = settings.airflow.airflow_version
    if listed is None:
        return configured
    is_given = "airflow_version" in settings.airflow.model_fields_set
    installed = listed.versions.get(AIRFLOW) or listed.versions.get(f"{AIRFLOW}-core")
    if installed is None and not is_given:
        where = settings.where("airflow", "installed_packages")
        raise BadInput(f"{listed.path.name} does not give Airflow's own version", where, "Set airflow_version too.")
    # The dots make 2.1 a prefix of 2.1.4, and not of 2.11.
    if installed and is_given and not f"{installed}.".startswith(f"{configured}."):
        raise BadInput(
            f"airflow_version is {configured}, but {listed.path.name} has Airflow {installed}",
            settings.where("airflow", "airflow_version"),
            "Remove airflow_version, or save the list again.",
        )
    return installed or configured


def choose(settings: Settings, listed: PackageList | None, providers: Collection[str]) -> Installation:
    requirements = [toolbox.pin(AIRFLOW, version(settings, listed)), *settings.airflow.airflow_packages]
    if listed is None:
        return Installation((*requirements, *sorted(providers)), settings.where("airflow", "airflow_version"))
    all_providers = set(providers)
    if _STANDARD in listed.versions:
        all_providers.add(_STANDARD)
    requirements += sorted(all_providers)
    pins = {name: f"{name}=={number}" for name, number in sorted(listed.versions.items())}
    named = {"kubernetes", *_extra_packages(settings)}
    return Installation(
        requirements=tuple(requirements),
        where=settings.where("airflow", "installed_packages"),
        binding=tuple(pin for name, pin in pins.items() if name.startswith(AIRFLOW) or name in named),
        preferred=tuple(pins.values()),
    )


def missing(settings: Settings, listed: PackageList, providers: Collection[str]) -> Iterator[Problem]:
    """What the DAGs need and the environment lacks."""
    needed = set(providers)
    if listed.is_complete:
        needed |= _extra_packages(settings)
    for name in sorted(needed - listed.versions.keys()):
        yield Problem(
            f"the DAGs need {name}, which {listed.path.name} does not list",
            settings.where("airflow", "installed_packages"),
            "Install it in the environment, and save the list again. On Composer: "
            f"gcloud composer environments update NAME --location LOCATION --update-pypi-package {name}",
        )


def mismatches(listed: PackageList, used: Mapping[str, str]) -> Iterator[Problem]:
    """Where an Airflow that the user gave differs from the list."""
    for name, number in used.items():
        if listed.versions.get(name, number) != number:
            yield Problem(
                f"this Python has {name} {number}, but the environment has {listed.versions[name]}",
                Where(listed.path, 0),
                "Leave out --python, and dagship installs the listed versions.",
            )


def _extra_packages(settings: Settings) -> set[str]:
    """The names in `airflow_packages`. A requirement that is only an address or a path has none."""
    names = set()
    for requirement in settings.airflow.airflow_packages:
        if named := _NAMED_REQUIREMENT.match(requirement):
            names.add(canonical(named[1]))
    return names
