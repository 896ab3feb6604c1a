"""The layers of a job's settings.

From the bottom: jobs/global.yml, global.yml of config/base and of the environment, the job's job.yml, its sandbox, and
the job's entry under `jobs` in the environment's global.yml.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dagship.config import layers, yaml_file
from dagship.config.airflow import DefaultArguments
from dagship.config.jobs import JobConfig, JobDagSettings
from dagship.config.section import IGNORED_PREFIXES
from dagship.config.tree import Map, branch, locate, merge, overridden
from dagship.errors import BadInput, Problem, Where, collect, nearest

FOLDER = "jobs"
SANDBOX = "sandbox"
SLACK_KEYS = ("slack_on_failure", "slack_channel", "slack_conn_id")

# What a job may set against its environment's global.yml, because it cannot decide where data goes.
_HARMLESS = {
    "job": JobDagSettings.model_fields.keys() - {"environment"},
    "task": {*DefaultArguments.model_fields, *SLACK_KEYS},
    "client_cloud": {"timezone"},
}


@dataclass(frozen=True)
class LayeredJob:
    # The job's job.yml, with the sandbox's laid over it if the job is sandboxed.
    file: Map
    # The settings that take effect, in the shape of global.yml.
    values: Map
    # The part of `values` that the environment sets.
    from_environment: Map
    is_sandboxed: bool


@dataclass(frozen=True)
class JobLayers:
    env: str
    # Every global.yml, merged.
    shared: Map
    # The environment's own global.yml.
    environment: Map

    @classmethod
    def read(cls, root: Path, env: str, config_files: Sequence[Map]) -> "JobLayers":
        """`config_files` are the global.yml files in config/ that apply to `env`."""
        nothing = Map(Where(root / FOLDER))
        path = yaml_file.find(root / FOLDER, "global")
        trees = [_unwrapped(tree) for tree in (yaml_file.load(path) if path else nothing, *config_files)]
        environment = nothing
        if env != layers.BASE and trees[-1].where.path.parent == root / "config" / env:
            environment = trees.pop()
        return cls(env, layers.stack(JobConfig, [*trees, environment.without("jobs")]), environment)

    def of(self, name: str, job_file: Path, sandbox_file: Path | None) -> LayeredJob:
        file = yaml_file.load(job_file)
        entry = _mapping(_mapping(self.environment, "jobs"), name)
        own = _mapping(file, "config")
        mode = branch(layers.stack(JobConfig, [self.shared, own, entry]), "job").get("environment")
        is_sandboxed = mode == "development"
        if is_sandboxed and sandbox_file:
            sandbox = yaml_file.load(sandbox_file)
            file = merge(file, sandbox)
            own = JobConfig.overlay(own, _mapping(sandbox, "config"), "pass on")
        BadInput.raise_all(self._contradictions(name, own, entry))
        return LayeredJob(
            file=file,
            values=layers.stack(JobConfig, [self.shared, own, entry]),
            from_environment=JobConfig.overlay(self.environment.without("jobs"), entry),
            is_sandboxed=is_sandboxed,
        )

    def _contradictions(self, name: str, own: Map, entry: Map) -> Iterator[Problem]:
        """Each value about where data goes that both the job and its environment set, and `entry` does not settle.

        Neither side can safely win: the job may name production's place, and the environment only a default.
        """
        for section, harmless in _HARMLESS.items():
            wanted = branch(self.environment, section).without(*harmless)
            settled = set(_paths(branch(entry, section)))
            is_removed = section in own and own[section] is None
            if is_removed and wanted and section != "client_cloud":
                yield self._contradiction(name, own, (section,))
            for path in overridden(wanted, branch(own, section)):
                if path not in settled and not path[0].startswith(IGNORED_PREFIXES):
                    yield self._contradiction(name, own, (section, *path))

    def _contradiction(self, name: str, own: Map, path: tuple[str, ...]) -> Problem:
        key = ".".join(path)
        other = locate(self.environment, path)
        return Problem(
            f"this job sets {key}, and config/{self.env}/{other.path.name}:{other.line} sets it to something else",
            locate(own, path),
            f"Remove one of the two, or give the job's value in {self.env} as jobs.{name}.{key} in that file.",
        )


def in_effect(root: Path, env: str, config_files: Sequence[Map], problems: list[Problem]) -> Map:
    """The merged global.yml, and under `jobs` whatever differs for a job."""
    stacked = JobLayers.read(root, env, config_files)
    job_files = {path.parent.name: path for path in sorted(root.glob(f"{FOLDER}/[!.]*/job.y*ml"))}
    if not job_files and any(config_files):
        fix = "A job is jobs/<name>/job.yml. For dbt or Dataform, use the engine's own file."
        raise BadInput("global.yml has no effect: this project has no jobs", config_files[-1].where, fix)
    entries = _mapping(stacked.environment, "jobs")
    for name in entries:
        if name not in job_files:
            fix = nearest(name, job_files) or "Remove it."
            problems.append(Problem(f'there is no job "{name}"', entries.at[name], fix))
    differences = Map(stacked.shared.where)
    for name, path in job_files.items():
        with collect(problems):
            values = stacked.of(name, path, yaml_file.find(path.parent / SANDBOX, "job")).values
            if different := _difference(stacked.shared, values):
                differences.put(name, different, Where(path))
    upper = Map(differences.where)
    if differences:
        upper.put("jobs", differences, differences.where)
    return merge(stacked.shared, upper, "keep")


def _unwrapped(tree: Map) -> Map:
    """A global.yml may have its values under `config`, as job.yml has."""
    if list(tree) == ["config"] and isinstance(tree["config"], Map):
        return tree["config"]
    return tree


def _mapping(tree: Map, key: str) -> Map:
    """As `branch`, but a value of another kind is an error."""
    if tree.get(key) and not isinstance(tree[key], Map):
        raise BadInput(f'"{key}" must be `key: value` pairs', tree.at[key])
    return branch(tree, key)


def _paths(tree: Map) -> Iterator[tuple[str, ...]]:
    for key, value in tree.items():
        yield (key,)
        if isinstance(value, Map):
            yield from ((key, *path) for path in _paths(value))


def _difference(shared: Map, values: Map) -> Map:
    """What `values` adds or changes, and a null for what it lacks."""
    different = Map.of({key: None for key in shared if key not in values}, values.where)
    for key, value in values.items():
        if value != shared.get(key):
            inner = _difference(branch(shared, key), value) if isinstance(value, Map) else value
            different.put(key, inner, values.at[key])
    return different
