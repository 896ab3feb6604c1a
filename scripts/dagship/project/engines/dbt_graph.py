"""All that the reader of a dbt project needs from dbt, from the profile or from this machine."""

import shutil
from pathlib import Path

from dagship.config.settings import Settings
from dagship.engines.dbt import manifest as manifests
from dagship.engines.dbt import naming, runtime
from dagship.engines.dbt.engine import DbtEngine
from dagship.engines.dbt.profile import Profile
from dagship.engines.dbt.project import PROJECT_FILE
from dagship.errors import BadInput, Where
from dagship.readers.dbt import dags
from dagship.readers.dbt.commands import Place
from dagship.readers.piece import Piece


def of_project(settings: Settings, engine: DbtEngine, image: str | None) -> Piece:
    compiled = dags.Compiled(
        manifest=engine.manifest,
        where=engine.project.tree.where,
        place=_place(settings, engine.compiler.profile, engine.compiler.program),
        flags=engine.project.flags,
        selected=_ask_dbt(settings, engine),
    )
    return dags.read(settings, compiled, image)


def of_manifest(settings: Settings, path: Path, image: str | None) -> Piece:
    """The project may be there too. dbt is then started only if a DAG has a selector."""
    engine = DbtEngine(settings) if (settings.root / PROJECT_FILE).is_file() else None
    project = engine.project if engine else None
    manifest = manifests.load(path, settings.root, project.name if project else None)
    where = project.tree.where if project else Where(settings.root / "manifest.json", 0)
    if not any(node.is_built for node in manifest.nodes.values()):
        raise BadInput("the manifest has no model, seed or snapshot", where, "Check model-paths, and what is enabled.")
    naming.check(manifest, project, None, settings)
    # A project's own profiles.yml need not be usable here, so only a profile that config describes is read.
    profile = engine.compiler.profile if engine and settings.dbt.target_type else None
    compiled = dags.Compiled(
        manifest=manifest,
        where=where,
        place=_place(settings, profile, shutil.which("dbt") or "dbt"),
        flags=project.flags if project else {},
        selected=_ask_dbt(settings, engine),
    )
    return dags.read(settings, compiled, image)


def _place(settings: Settings, profile: Profile | None, local_dbt: str) -> Place:
    """`local_dbt` is this machine's dbt, which tasks use if they run this very checkout."""
    executable = "dbt"
    if settings.runs_from_image:
        project_dir, profile_dir = runtime.folders(settings)
    elif settings.dbt.project_dir_path:
        project_dir = settings.dbt.project_dir_path
        profile_dir = settings.dbt.profile_dir_path or project_dir
    else:
        executable, project_dir = local_dbt, str(settings.root)
        local_profile_dir = _local_profile_dir(settings, profile)
        profile_dir = settings.dbt.profile_dir_path or local_profile_dir
    target = profile.target if profile else settings.dbt.target
    return Place(executable, project_dir, runtime.target_arguments(settings, target, project_dir, profile_dir))


def _local_profile_dir(settings: Settings, profile: Profile | None) -> str:
    if profile is None:
        return str(settings.root)
    if profile.is_own_file:
        return str(profile.tree.where.path.parent)
    return runtime.worker_profile_dir(settings, profile)


def _ask_dbt(settings: Settings, engine: DbtEngine | None) -> dict[int, set[str]]:
    """What each entry of `dags` selects, by its position. An entry that has no selector is left out."""
    questions = dags.selectors(settings)
    if not questions:
        return {}
    if engine is None:
        _, where = next(iter(questions.values()))
        fix = "Run this in the project's folder."
        raise BadInput("selectors need dbt and the project, not only a manifest", where, fix)
    return dict(zip(questions, engine.compiler.selections(list(questions.values())), strict=True))
