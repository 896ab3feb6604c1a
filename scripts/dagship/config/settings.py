"""One environment's settings: every file layered, typed and checked."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from dagship.config import inventory, jinja, job_layers, layers, yaml_file
from dagship.config.airbyte import Airbyte, Ingestion
from dagship.config.airflow import Airflow
from dagship.config.dataform import Dataform
from dagship.config.dbt import COSMOS_DBT_KEYS, Cosmos, Dbt
from dagship.config.execution import Bash, Execution, Image, Kubernetes
from dagship.config.publishing import Bi, Datahub, Looker, Publish
from dagship.config.section import IGNORED_PREFIXES, Section, Vars
from dagship.config.tree import Map, branch, locate, overridden
from dagship.errors import BadInput, Problem, Refused, Where, collect, nearest

S = TypeVar("S", bound=Section)

SECTIONS: dict[str, type[Section]] = {
    "dbt": Dbt,
    "dataform": Dataform,
    "airflow": Airflow,
    "execution_env": Execution,
    "k8s": Kubernetes,
    "bash": Bash,
    "cosmos": Cosmos,
    "ingestion": Ingestion,
    "airbyte": Airbyte,
    "publish": Publish,
    "bi": Bi,
    "looker": Looker,
    "datahub": Datahub,
}
_STEMS = (*SECTIONS, "global", *inventory.WITHOUT_EFFECT)


class GlobalFile(Section):
    """One person's ~/.dagship.yml or ~/.dp.yml. It is not the global.yml of jobs."""

    is_open = True
    vars: Vars = {}


@dataclass(frozen=True)
class Settings:
    root: Path
    env: str
    # The merged files, by the stem of their name: `k8s` for k8s.yml.
    trees: dict[str, Map]
    # The validated form of each of those trees that has a model and no mistake.
    sections: dict[str, Section]
    # The content of ~/.dagship.yml or ~/.dp.yml.
    global_tree: Map
    # By stem, the files that were merged into `trees`, base's first.
    unmerged: dict[str, list[Map]]

    def section(self, stem: str, kind: type[S]) -> S:
        """The settings of one file, or their defaults if it is missing or has a mistake."""
        section = self.sections.get(stem)
        return section if isinstance(section, kind) else kind.model_construct()

    @cached_property
    def dbt(self) -> Dbt:
        return self.section("dbt", Dbt)

    @cached_property
    def dataform(self) -> Dataform:
        return self.section("dataform", Dataform)

    @cached_property
    def airflow(self) -> Airflow:
        return self.section("airflow", Airflow)

    @cached_property
    def execution(self) -> Execution:
        return self.section("execution_env", Execution)

    @cached_property
    def image(self) -> Image:
        return self.execution.image or Image.model_construct()

    @cached_property
    def cosmos(self) -> Cosmos:
        return self.section("cosmos", Cosmos)

    @cached_property
    def k8s(self) -> Kubernetes:
        """k8s.yml, under the `operator_args` of cosmos.yml."""
        return self.section("k8s", Kubernetes)

    @cached_property
    def airbyte(self) -> Airbyte | None:
        """None while ingestion is switched off."""
        if not self.section("ingestion", Ingestion).enable:
            return None
        return self.section("airbyte", Airbyte)

    @property
    def is_local(self) -> bool:
        return self.env == layers.LOCAL

    @property
    def is_production(self) -> bool:
        """The templates pass their input `prod_env` in this variable."""
        return self.env in ("prod", os.environ.get("DAGSHIP_PROD_ENV"))

    @property
    def runs_from_image(self) -> bool:
        """Whether the engine's tasks run an image. If not, they run on Airflow's worker."""
        if self.execution.type is None:
            return self.image.repository is not None
        return self.execution.type == "k8s"

    @property
    def worker_has_project(self) -> bool:
        return bool(self.dbt.project_dir_path and self.dbt.profile_dir_path)

    @cached_property
    def build(self) -> Path:
        """The output folder. It may not exist yet."""
        folder = self.root / "build" / self.env
        for path in (folder.parent, folder, *folder.glob("*")):
            if path.is_symlink():
                raise Refused("this link could lead dagship's output out of build/", Where(path, 0), "Remove it.")
        return folder

    @cached_property
    def global_vars(self) -> dict[str, Any]:
        return GlobalFile.read(self.global_tree).vars if self.global_tree else {}

    @cached_property
    def project_vars(self) -> dict[str, Any]:
        return self.dbt.vars | (self.cosmos.operator_args.vars if self.cosmos.operator_args else {})

    @property
    def vars(self) -> dict[str, Any]:
        return self.project_vars | self.global_vars

    @property
    def task_vars(self) -> dict[str, Any]:
        """One person's global vars stay out of DAGs and images that others run."""
        return self.vars if self.is_local else self.project_vars

    @cached_property
    def task_envs(self) -> dict[str, str]:
        """The variables that a task gets from config."""
        datahub = self.section("datahub", Datahub)
        envs = {name: str(value) for name, value in datahub.datahub_env_vars.items()}
        server = datahub.sink.config.get("server") if datahub.sink else None
        if isinstance(server, str) and "{" not in server:
            envs.setdefault("DATAHUB_GMS_URL", server)
        envs |= self.k8s.envs
        if not self.runs_from_image:
            envs |= self.section("bash", Bash).envs
        return envs

    def where(self, stem: str, *path: str | int) -> Where:
        if stem in self.trees:
            return locate(self.trees[stem], path)
        return Where(self.root / "config" / self.env / f"{stem}.yml", 0)

    def is_own(self, stem: str, *path: str) -> bool:
        """Whether the environment itself sets a value, and not base."""
        return self.where(stem, *path).path.parent.name == self.env

    def resolve(self, value: Any, stem: str, *path: str | int) -> Any:
        """A value with `env_var()` and `var()` filled in, for use in memory."""
        return jinja.resolve(value, self.vars, self.where(stem, *path))


def load(root: Path, env: str, problems: list[Problem]) -> Settings:
    """A file with a mistake is noted in `problems` and left out, so that the rest can be checked."""
    if not root.is_dir():
        raise BadInput(f"there is no folder {root}", fix="Check --project-dir.")
    _require_environment(root, env)
    unmerged = layers.read(root, env, problems)
    trees = {stem: layers.stack(SECTIONS.get(stem, layers.AdapterFile), each) for stem, each in unmerged.items()}
    _check_inventory(root, env, unmerged, trees, problems)
    sections = {}
    for stem, tree in trees.items():
        if tree and stem in SECTIONS:
            with collect(problems):
                sections[stem] = SECTIONS[stem].read(tree)
    if "global" in trees:
        with collect(problems):
            trees["global"] = job_layers.in_effect(root, env, unmerged["global"], problems)
    if "cosmos" in trees and not problems:
        with collect(problems):
            pod_tree = _under_operator_args(trees.get("k8s", Map(trees["cosmos"].where)), unmerged["cosmos"])
            sections["k8s"] = Kubernetes.read(pod_tree)
            if "k8s" in trees:
                trees["k8s"] = pod_tree
    settings = Settings(
        root=root, env=env, trees=trees, sections=sections, global_tree=_global_tree(root, problems), unmerged=unmerged
    )
    if not problems:
        problems.extend(_across_files(settings))
        problems.extend(_lost_values(settings))
    return settings


def _check_inventory(
    root: Path, env: str, unmerged: dict[str, list[Map]], trees: dict[str, Map], problems: list[Problem]
) -> None:
    """Note each file in config/ that would have no effect."""
    problems += inventory.misplaced(root, env, _STEMS)
    # While dbt.yml cannot be read, nobody knows which adapter's file is in use.
    if not any(problem.where and problem.where.path.name.startswith("dbt.") for problem in problems):
        adapter = trees["dbt"].get("target_type") if "dbt" in trees else None
        problems += inventory.unknown(root, unmerged, adapter, _STEMS)
    problems += inventory.for_another_project(root, trees)


def _global_tree(root: Path, problems: list[Problem]) -> Map:
    """The file in the user's home folder. It counts as empty if it is missing or has a mistake."""
    with collect(problems):
        if path := yaml_file.find(Path.home(), ".dagship") or yaml_file.find(Path.home(), ".dp"):
            tree = yaml_file.load(path)
            GlobalFile.read(tree)
            return tree
    return Map(Where(root))


def _under_operator_args(k8s: Map, cosmos_files: list[Map]) -> Map:
    arguments = branch(layers.stack(Cosmos, cosmos_files, "pass on"), "operator_args")
    return Kubernetes.overlay(k8s, arguments.without(*COSMOS_DBT_KEYS))


def _require_environment(root: Path, env: str) -> None:
    known = {layers.BASE, layers.LOCAL} | layers.environments(root)
    if env not in known:
        known |= _dbt_targets(root)
    if env not in known:
        fix = nearest(env, known) or f"The environments are {', '.join(sorted(known))}."
        raise BadInput(f'unknown environment "{env}"', Where(root / "config", 0), fix)


def _dbt_targets(root: Path) -> set[str]:
    """The targets of the project's own profiles.yml. Each is an environment, even without a folder in config/."""
    targets: set[str] = set()
    if path := yaml_file.find(root, "profiles"):
        for profile in yaml_file.load(path).values():
            if isinstance(profile, Map) and isinstance(profile.get("outputs"), Map):
                targets.update(name for name in profile["outputs"] if name.isidentifier())
    return targets


def _across_files(settings: Settings) -> list[Problem]:
    problems = []
    if settings.airbyte is not None and "airbyte" not in settings.trees:
        where = settings.where("ingestion", "enable")
        problems.append(Problem("ingestion is enabled, but there is no airbyte.yml", where, "Add it."))
    if settings.execution.type == "k8s" and not settings.image.repository:
        problems.append(Problem("k8s needs an image", settings.where("execution_env", "type"), "Set image.repository."))
    return problems


def _lost_values(settings: Settings) -> Iterator[Problem]:
    """Values of the environment that would lose to another file of base, or that its tasks would never get."""
    nothing = Map(Where(settings.root))

    def own(stem: str) -> Map:
        """The environment's own file, without base's."""
        last = settings.unmerged.get(stem, [nothing])[-1]
        if settings.env != layers.BASE and last.where.path.parent.name == settings.env:
            return last
        return nothing

    arguments = branch(settings.trees.get("cosmos", nothing), "operator_args")
    # Each pair is what the environment sets, and what lies over that.
    pairs = [
        (Kubernetes.respelled(own("k8s"), arguments), arguments),
        (own("dbt").only(own("dbt").keys() & {"vars"}), arguments),
    ]
    if not settings.runs_from_image:
        bash = settings.trees.get("bash", nothing)
        pairs.append((Kubernetes.respelled(own("k8s"), bash), bash))
        pairs.append((Kubernetes.respelled(branch(own("cosmos"), "operator_args"), bash), bash))
    elif own("bash").get("envs"):
        message = f"{settings.env} runs its tasks in pods, which do not get the variables of bash.yml"
        yield Problem(message, own("bash").at["envs"], "Move them to k8s.yml.")
    for lower, upper in pairs:
        for path in overridden(lower, upper):
            winner = locate(upper, path)
            if winner.path.parent.name == layers.BASE and not path[0].startswith(IGNORED_PREFIXES):
                yield Problem(
                    f'"{path[-1]}" has no effect: config/base/{winner.path.name}:{winner.line} lies over it',
                    locate(lower, path),
                    f"Set it in config/{settings.env}/{winner.path.name}.",
                )
