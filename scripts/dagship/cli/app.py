"""The commands. Each imports its stage only when it runs, so that `--help` and completion stay quick."""

import io
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from dagship import __version__
from dagship.cli.options import (
    HERE,
    Adopt,
    AllowDirty,
    AllowOlder,
    Builder,
    Env,
    Folder,
    ImageRef,
    Python,
    Replace,
    ReviewId,
)

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _version(asked: bool) -> None:
    if asked:
        print(f"dagship {__version__}")
        raise typer.Exit


@app.callback()
def dagship(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """From merge request to Cloud Composer."""
    # This comes before a command reads its options, since variables can set those too.
    if os.environ.get("DAGSHIP_VARIABLES"):
        from dagship.forge import login

        login.unpack_variables()


@app.command()
def init(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Default: the project's folder.")] = None,
    engine: Annotated[
        Literal["dbt", "dataform", "none"] | None, typer.Option(help="Default: what is there, else dbt.")
    ] = None,
    ci: Annotated[Literal["gitlab", "github"], typer.Option(help="Whose CI file to write.")] = "gitlab",
    schema_macros: Annotated[
        bool,
        typer.Option(
            "--schema-macros", help="Add dagship's naming macros to an existing dbt project. Its tables may move."
        ),
    ] = False,
    template: Annotated[str | None, typer.Option(metavar="URL", help="Start from this copier template.")] = None,
    kit_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Git URL of dagship. Default: where it was installed from.")
    ] = None,
    kit_ref: Annotated[str | None, typer.Option(metavar="REF", help="Its tag, branch or commit.")] = None,
    env: Env = "local",
    project_dir: Folder = HERE,
) -> None:
    """Start a project, or add the files that one lacks."""
    from dagship.cli import running
    from dagship.stages import init

    root = folder or project_dir
    with running.session(root):
        outcome = init.run(
            root, engine, ci, schema_macros=schema_macros, template=template, kit_url=kit_url, kit_ref=kit_ref
        )
        running.announce("init", outcome)


@app.command()
def config(
    as_json: Annotated[bool, typer.Option("--json", help="Print {file stem: values}.")] = False,
    env: Env = "local",
    project_dir: Folder = HERE,
) -> None:
    """Show the merged settings, with the file and line of each."""
    import json

    from dagship.cli import output, running
    from dagship.config import describe
    from dagship.project import Project

    with running.session(project_dir):
        settings = Project.open(project_dir, env).settings
        if as_json:
            print(json.dumps(describe.values(settings), indent=2))
        else:
            for key, value, where in describe.lines(settings):
                setting = f"{key} = {value}"
                print(f"{setting:80}  {output.shown(where)}")


@app.command()
def validate(env: Env = "local", project_dir: Folder = HERE) -> None:
    """Find every mistake in config, YAML DAGs and rules."""
    from dagship.cli import running
    from dagship.stages import validate

    with running.session(project_dir):
        running.attempt("validate", project_dir, env, lambda: validate.run(project_dir, env))


@app.command("compile")
def compile_(env: Env = "local", project_dir: Folder = HERE) -> None:
    """Make the profile, dependencies and the engine's graph."""
    from dagship.cli import running
    from dagship.stages import compile as stage

    running.stage("compile", project_dir, env, stage.run)


@app.command()
def test(review: ReviewId = None, env: Env = "local", project_dir: Folder = HERE) -> None:
    """Run the tests. In a review, first build what changed."""
    from dagship.cli import running
    from dagship.stages import test

    running.stage("test", project_dir, env, lambda project: test.run(project, review))


@app.command()
def dry_run(review: ReviewId = None, env: Env = "local", project_dir: Folder = HERE) -> None:
    """Have the warehouse check each statement, reading no data."""
    from dagship.cli import running
    from dagship.stages import dry_run

    running.stage("dry-run", project_dir, env, lambda project: dry_run.run(project, review))


@app.command()
def run(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- ENGINE ARGS]", help="Passed on to the engine.")
    ] = None,
    allow_dirty: AllowDirty = False,
    env: Env = "local",
    project_dir: Folder = HERE,
) -> None:
    """Build in the environment, with its profile and vars."""
    from dagship.cli import running
    from dagship.stages import run

    running.stage("run", project_dir, env, lambda project: run.run(project, arguments or [], allow_dirty=allow_dirty))


@app.command()
def dags(
    mode: Annotated[
        Literal["native", "dagfactory", "lineage", "debug", "all", "cleanup"], typer.Option(help="What to write.")
    ] = "native",
    manifest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read this dbt manifest, and start no dbt.")
    ] = None,
    image: ImageRef = None,
    env: Env = "local",
    project_dir: Folder = HERE,
) -> None:
    """Write the DAG files."""
    from dagship.cli import running
    from dagship.stages import dags

    running.stage("dags", project_dir, env, lambda project: dags.run(project, mode, manifest, image))


@app.command()
def verify(python: Python = None, env: Env = "local", project_dir: Folder = HERE) -> None:
    """Load the DAG files in real Airflow."""
    from dagship.cli import running
    from dagship.stages import verify

    running.stage("verify", project_dir, env, lambda project: verify.run(project, python))


@app.command()
def image(
    builder: Builder = "auto",
    push: Annotated[bool, typer.Option(help="A merge request never pushes.")] = True,
    env: Env = "local",
    project_dir: Folder = HERE,
) -> None:
    """Prepare, build and push the image."""
    from dagship.cli import running
    from dagship.stages import image

    running.stage("image", project_dir, env, lambda project: image.run(project, builder, push=push))


@app.command()
def connections(
    replace: Replace = False, allow_dirty: AllowDirty = False, env: Env = "local", project_dir: Folder = HERE
) -> None:
    """Upsert the Airbyte connections and record their ids."""
    from dagship.cli import running
    from dagship.stages import connections

    running.stage(
        "connections",
        project_dir,
        env,
        lambda project: connections.run(project, replace=replace, allow_dirty=allow_dirty),
    )


@app.command()
def plan(image: ImageRef = None, env: Env = "local", project_dir: Folder = HERE) -> None:
    """Show what a deploy would change."""
    from dagship.cli import running
    from dagship.stages import plan

    running.stage("plan", project_dir, env, lambda project: plan.run(project, image))


@app.command()
def report(
    failed: Annotated[
        list[str] | None, typer.Option(metavar="STAGE", help="A stage whose job failed outside dagship.")
    ] = None,
    env: Env = "local",
    project_dir: Folder = HERE,
) -> None:
    """Comment on the merge request with what the stages found."""
    from dagship.cli import running
    from dagship.stages import report as stage

    with running.session(project_dir):
        running.announce("report", stage.run(project_dir, env, failed or []))


@app.command()
def deploy(
    image: ImageRef = None,
    adopt: Adopt = False,
    replace: Replace = False,
    allow_older: AllowOlder = False,
    allow_dirty: AllowDirty = False,
    env: Env = "local",
    project_dir: Folder = HERE,
) -> None:
    """Apply the plan: connections, then DAG files."""
    from dagship.cli import running
    from dagship.project.comparison import Overrides
    from dagship.stages import deploy

    overrides = Overrides(adopt=adopt, replace=replace, allow_older=allow_older, allow_dirty=allow_dirty)
    running.stage("deploy", project_dir, env, lambda project: deploy.run(project, image, overrides))


@app.command()
def status(env: Env = "local", project_dir: Folder = HERE) -> None:
    """Show what is live, its history, and drift."""
    from dagship.cli import running
    from dagship.stages import status

    running.stage("status", project_dir, env, status.run)


@app.command()
def rollback(
    to: Annotated[
        str | None, typer.Option(metavar="RELEASE", help="A release's number or commit. Default: the one before.")
    ] = None,
    env: Env = "local",
    project_dir: Folder = HERE,
) -> None:
    """Make an earlier release live again."""
    from dagship.cli import running
    from dagship.stages import rollback

    running.stage("rollback", project_dir, env, lambda project: rollback.run(project, to))


@app.command()
def publish(
    what: Annotated[
        Literal["package", "datahub", "looker"] | None, typer.Argument(help="Default: all that are configured.")
    ] = None,
    allow_dirty: AllowDirty = False,
    env: Env = "local",
    project_dir: Folder = HERE,
) -> None:
    """Publish the dbt package, DataHub's metadata or LookML."""
    from dagship.cli import running
    from dagship.stages import publish

    running.stage("publish", project_dir, env, lambda project: publish.run(project, what, allow_dirty=allow_dirty))


@app.command()
def teardown(
    review: Annotated[str, typer.Option(metavar="ID", help="The review.")],
    env: Env = "local",
    project_dir: Folder = HERE,
) -> None:
    """Drop a review's schemas."""
    from dagship.cli import running
    from dagship.stages import teardown

    running.stage("teardown", project_dir, env, lambda project: teardown.run(project, review))


@app.command()
def sweep(env: Env = "local", project_dir: Folder = HERE) -> None:
    """Drop the schemas that ended reviews have left."""
    from dagship.cli import running
    from dagship.stages import sweep

    running.stage("sweep", project_dir, env, sweep.run)


@app.command()
def ci(
    deploy: Annotated[bool, typer.Option("--deploy", help="Push, deploy and publish for real.")] = False,
    review: ReviewId = None,
    builder: Builder = "auto",
    python: Python = None,
    adopt: Adopt = False,
    replace: Replace = False,
    allow_older: AllowOlder = False,
    allow_dirty: AllowDirty = False,
    env: Env = "local",
    project_dir: Folder = HERE,
) -> None:
    """Run the whole pipeline. Without --deploy it is a rehearsal."""
    from dagship.cli import running
    from dagship.project.comparison import Overrides
    from dagship.stages.pipeline import Pipeline

    overrides = Overrides(adopt=adopt, replace=replace, allow_older=allow_older, allow_dirty=allow_dirty)
    with running.session(project_dir), ExitStack() as stack:
        stages = Pipeline(
            root=project_dir,
            env=env,
            stack=stack,
            overrides=overrides,
            builder=builder,
            python=python,
            review_id=review,
            is_rehearsal=not deploy,
        )
        running.pipeline(project_dir, env, stages.whole())


@app.command()
def job(
    name: Annotated[
        Literal["review", "report", "teardown", "build", "deploy"], typer.Argument(help="The template's job.")
    ],
    python: Python = None,
    adopt: Adopt = False,
    replace: Replace = False,
    allow_older: AllowOlder = False,
    allow_dirty: AllowDirty = False,
    env: Env = "local",
    project_dir: Folder = HERE,
) -> None:
    """Run the stages of one job of the CI templates."""
    from dagship.cli import running
    from dagship.project.comparison import Overrides
    from dagship.stages.pipeline import Pipeline

    overrides = Overrides(adopt=adopt, replace=replace, allow_older=allow_older, allow_dirty=allow_dirty)
    with running.session(project_dir), ExitStack() as stack:
        stages = Pipeline(root=project_dir, env=env, stack=stack, overrides=overrides, builder="kaniko", python=python)
        running.pipeline(project_dir, env, stages.of_job(name))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="dagship")
