"""What a dbt project can publish: a package of its sources, metadata for DataHub, and LookML."""

from dagship import files, secrets
from dagship.config.publishing import Bi, Looker, Publish
from dagship.config.tree import free
from dagship.delivery import datahub, git_publisher
from dagship.delivery.git_publisher import Branch
from dagship.engines.dbt.engine import DbtEngine
from dagship.errors import BadInput, count
from dagship.project import Project, graph


def _message(project: Project, what: str) -> str:
    message = f"Publish {what} of {project.name}"
    if project.commit:
        message += f" at {project.commit.sha[:12]}"
    return message


def _committed(commit: str | None) -> str:
    return f"committed as {commit[:8]}" if commit else "unchanged"


def _package(engine: DbtEngine, project: Project) -> str:
    from dagship.writers import dbt_package

    settings = project.settings
    built = graph.current(project)
    if project.site and any(dag.relative_dates for dag in built.dags) and (record := project.site.state().record):
        built = built.with_dates(record.release.dates)
    content = dbt_package.render(engine.manifest, str(engine.project.get("version", "1.0.0")), built.dags)
    files.write_tree(project.build / "package", content)
    config = settings.section("publish", Publish)
    keys = ("repository", "branch", "username", "email")
    values = [settings.resolve(getattr(config, key), "publish", key) for key in keys]
    folder = f"{engine.manifest.project}/"
    commit = git_publisher.publish(
        Branch(*values), content, lambda name, _: name.startswith(folder), _message(project, "the package")
    )
    return f"package {_committed(commit)}"


def _datahub(engine: DbtEngine, project: Project) -> str:
    settings = project.settings
    recipe = settings.resolve(free(settings.trees["datahub"]), "datahub")
    results = engine.test_results
    paths = {
        "manifest_path": str(engine.compiler.compiled.path),
        "catalog_path": str(engine.catalog),
        "run_results_paths": [str(results)] if results.is_file() else [],
    }
    written = datahub.ingest(recipe, paths, engine.compiler.profile.adapter, project.root, settings.where("datahub"))
    summary = f"{count(written, 'record')} sent to DataHub"
    if not results.is_file():
        summary += ", without test results since `dagship test` has not run here"
    return summary


def _looker(engine: DbtEngine, project: Project) -> str:
    from dagship.delivery.looker import Webhook
    from dagship.writers import lookml

    settings = project.settings
    bi = settings.section("bi", Bi)
    config = settings.section("looker", Looker)

    def value(key: str, *, is_needed: bool = True) -> str:
        if is_needed and not getattr(config, key):
            raise BadInput(f'"{key}" is missing', settings.where("looker"), "is_bi_deploy needs it.")
        return str(settings.resolve(getattr(config, key) or "", "looker", key))

    webhook = None
    if bi.is_bi_deploy:
        branch = Branch(
            value("looker_repository"),
            value("looker_repository_branch"),
            value("looker_repository_username"),
            value("looker_repository_email"),
        )
        webhook = Webhook(
            instance_url=value("looker_instance_url"),
            project_id=value("looker_project_id"),
            secret=secrets.remember(value("looker_webhook_secret", is_needed=False).strip()),
            branch=branch.name if config.looker_deploy_mode == "advanced" else None,
        )
    catalog = files.read_json(engine.catalog)["nodes"]
    content = lookml.render(engine.manifest, catalog, value("looker_connection", is_needed=False) or engine.name)
    files.write_tree(project.build / "lookml", content)
    if webhook is None:
        return f"{count(len(content), 'LookML file')} written"
    header = lookml.header(engine.manifest.project)
    commit = git_publisher.publish(
        branch, content, lambda _, data: data.startswith(header), _message(project, "the LookML")
    )
    # Looker is called even without a new commit, because the last call may have failed.
    webhook.call()
    return f"LookML {_committed(commit)}, and deployed"


BY_NAME = {"package": _package, "datahub": _datahub, "looker": _looker}
