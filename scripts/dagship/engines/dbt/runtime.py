"""What goes into the image of a dbt project."""

import shlex

from dagship import files
from dagship.config.settings import Settings
from dagship.engines.base import Runtime, private_dir
from dagship.engines.dbt import program, variables
from dagship.engines.dbt.compiler import Compiled, Compiler
from dagship.engines.dbt.profile import Profile
from dagship.engines.dbt.target import vars_argument
from dagship.errors import Refused

PROJECT_DIR = "/dbt"


def folders(settings: Settings) -> tuple[str, str]:
    """Return where a pod finds the project and its profile. A project's own Dockerfile follows dp's layout."""
    default = "/root/.dbt" if (settings.root / "Dockerfile").is_file() else "/profiles"
    return settings.dbt.project_dir_path or PROJECT_DIR, settings.dbt.profile_dir_path or default


def target_arguments(settings: Settings, target: str | None, project_dir: str, profile_dir: str) -> tuple[str, ...]:
    """These must be the same for the parse in the image and for every task, or dbt would drop its cache."""
    arguments = ["--project-dir", project_dir, "--profiles-dir", profile_dir]
    if settings.dbt.profile_name:
        arguments += ["--profile", settings.dbt.profile_name]
    if target:
        arguments += ["--target", target]
    return tuple(arguments)


def safe_profile(compiler: Compiler) -> Profile:
    """Return the profile for an image. One with a typed-out credential is refused, as the tasks would lack it."""
    Refused.raise_all(compiler.profile.exposed(compiler.settings))
    return compiler.profile


def worker_profile_dir(settings: Settings, profile: Profile) -> str:
    """Write the profile for tasks that run on this machine, and return its folder."""
    if settings.is_local and profile.typed_out:
        folder = private_dir(settings, "worker")
        text = profile.text_with_credentials()
    else:
        folder = settings.build / "profiles"
        text = profile.text()
    files.write(folder / "profiles.yml", text)
    return str(folder)


def _requirements(settings: Settings, profile: Profile, compiled: Compiled) -> list[str]:
    """The image gets the versions of dbt and of its adapter that parsed the project here."""
    adapter = program.adapter_package(profile.adapter)
    if compiled.adapter_version:
        adapter += f"=={compiled.adapter_version}"
    core = "dbt" if compiled.manifest.dbt_version >= (2,) else "dbt-core"
    return [f"{core}=={compiled.manifest.metadata.dbt_version}", adapter, *settings.dbt.python_packages]


def for_image(compiler: Compiler) -> Runtime:
    settings = compiler.settings
    profile = safe_profile(compiler)
    compiled = compiler.compiled
    project_dir, profile_dir = folders(settings)
    requirements = _requirements(settings, profile, compiled)

    env = variables.for_image(settings, profile, compiler.used_variables)
    argv = ["env", *(f"{name}={value}" for name, value in env.items()), "dbt", "parse", "--no-write-json"]
    argv += target_arguments(settings, profile.target, project_dir, profile_dir)
    argv += vars_argument(variables.filled_for_parsing(settings.task_vars, settings))

    content = {f"project/{name}": data for name, data in compiler.sources.items()}
    content |= {f"packages/{name}": data for name, data in compiler.package_sources.items()}
    content |= {
        "packages/.keep": b"",
        "requirements.txt": "".join(f"{line}\n" for line in requirements).encode(),
        "profiles.yml": profile.text().encode(),
        "parse.sh": f"{shlex.join(argv)}\n".encode(),
    }
    arguments = {
        "PROJECT_DIR": project_dir,
        "PROFILE_DIR": profile_dir,
        "PACKAGES_DIR": compiler.project.packages_folder,
    }
    return Runtime("dbt", content, arguments)
