"""Load the DAG files in real Airflow, and compare them with the graph."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from dagship import files
from dagship.engines import airflow, airflow_install
from dagship.engines.airflow_install import Installation
from dagship.engines.airflow_packages import AIRFLOW, PackageList, canonical, public
from dagship.errors import BadInput, CheckFailed, DagshipError, count
from dagship.graph import needs
from dagship.project import Project, graph, output
from dagship.readers import handwritten
from dagship.stages.outcome import Outcome
from dagship.system import process
from dagship.writers import verification

# The probes that `start_ahead` began, each with the Airflow that it runs in.
_waiting: dict[airflow.Probe, str | Installation] = {}


def start_ahead(project: Project, stack: ExitStack, python: str | None = None) -> None:
    """Install and import Airflow in the background, until `stack` ends at the latest. `run` reports what fails."""
    with suppress(DagshipError, OSError):
        providers = _expected_providers(project)
        chosen = _choose(project, airflow_install.package_list(project.settings), providers, python)
        probe = stack.enter_context(airflow.start(chosen, has_pods=needs.KUBERNETES in providers))
        _waiting[probe] = chosen
        stack.callback(_waiting.pop, probe, None)


def run(project: Project, python: str | None = None) -> Outcome:
    listed = airflow_install.package_list(project.settings)
    built = graph.current(project)
    content = built.files()
    output.write_dags(built, content)
    providers = needs.of(built.dags, built.handwritten).providers
    seen = _load(_choose(project, listed, providers, python), content)
    installed = {canonical(name): public(version) for name, version in seen["packages"].items()}
    used = {name: installed[name] for name in (AIRFLOW, *providers) if name in installed}
    if listed:
        CheckFailed.raise_all(airflow_install.mismatches(listed, used))
    CheckFailed.raise_all(verification.differences(seen, built.dags, content, project.settings))
    if not seen["dags"]:
        raise CheckFailed("Airflow finds no DAG in the files")
    return Outcome(_summary(seen, used, listed))


def _summary(seen: Any, used: Mapping[str, str], listed: PackageList | None) -> str:
    summary = f"Airflow {seen['version']} loads {count(len(seen['dags']), 'DAG')}"
    providers = [f"{name.removeprefix(needs.PROVIDER_PREFIX)} {used[name]}" for name in used if name != AIRFLOW]
    if providers:
        summary += f" with {', '.join(providers)}"
    return f"{summary}, as in {listed.path.name}" if listed else summary


def _expected_providers(project: Project) -> set[str]:
    """What the graph will need, as far as config and the task files' text tell. A wrong guess only costs time."""
    settings = project.settings
    task_files = []
    for folder in ("dags", "jobs"):
        for name, path in files.walk(project.root / folder, project.root):
            if name.endswith((".yml", ".yaml")):
                task_files.append(files.read(path).decode(errors="replace"))
    providers = needs.providers(task_files) | set(needs.of([], handwritten.read(project.root)).providers)
    if settings.runs_from_image and project.has_engine:
        providers.add(needs.KUBERNETES)
    if settings.airbyte and settings.airbyte.tasks:
        providers.add(needs.AIRBYTE)
    return providers


def _choose(
    project: Project, listed: PackageList | None, providers: Collection[str], python: str | None
) -> str | Installation:
    installation = airflow_install.choose(project.settings, listed, providers)
    if listed:
        CheckFailed.raise_all(airflow_install.missing(project.settings, listed, providers))
    if python:
        return process.require(python, "Give the path of a Python that has Airflow.")
    return installation


def _load(chosen: str | Installation, content: Mapping[str, bytes]) -> Any:
    started = [probe for probe, its_airflow in _waiting.items() if its_airflow == chosen]
    if started:
        probe = started[0]
        del _waiting[probe]
        # What failed in silence is tried again below, where its reason is shown.
        with suppress(BadInput):
            return probe.load(content)
    python = chosen if isinstance(chosen, str) else chosen.python()
    with airflow.start(python, has_pods=False) as probe:
        return probe.load(content)
