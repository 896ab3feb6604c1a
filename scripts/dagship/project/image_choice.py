"""Which image the tasks run: its name, and its digest once there is one."""

import re
from dataclasses import dataclass

from dagship.config.execution import IMAGE_TAG
from dagship.config.jinja import AIRFLOW_EXPRESSION
from dagship.delivery.images.build import ImageBuild
from dagship.delivery.images.reference import Reference
from dagship.errors import BadInput, Refused, ServiceFailed
from dagship.project import Project


@dataclass(frozen=True)
class Choice:
    # This is the image as the DAG file names it.
    text: str
    # It is None where Airflow fills the image in when a task runs.
    reference: Reference | None = None
    # If dagship builds the image, this is its name with the tag that was derived from its inputs.
    name: str | None = None

    @property
    def is_pinned(self) -> bool:
        return bool(self.reference and self.reference.digest)

    def pinned(self, digest: str | None) -> "Choice":
        if self.reference is None or not digest:
            return self
        reference = self.reference.pinned(digest)
        return Choice(str(reference), reference, self.name)


def is_ours_to_build(project: Project) -> bool:
    image = project.settings.image
    return bool(image.repository and image.build and not AIRFLOW_EXPRESSION.search(image.repository + image.tag))


def is_in_own_repository(project: Project, choice: Choice) -> bool:
    return (
        is_ours_to_build(project)
        and choice.reference is not None
        and choice.reference.repository == named(project, "x").repository
    )


def named(project: Project, suffix: str, tag: str | None = None) -> Reference:
    """The configured repository, with `<env>-<suffix>` for <IMAGE_TAG>."""
    settings = project.settings
    path = ("execution_env", "image", "repository")
    repository = settings.resolve(settings.image.repository, *path)
    parsed = Reference.parse(repository, settings.where(*path))
    if parsed.tag or parsed.digest:
        raise BadInput("the repository has a tag or digest in it", settings.where(*path), "Put the tag in image.tag.")
    text = settings.resolve(tag or settings.image.tag, "execution_env", "image", "tag")
    text = text.replace(IMAGE_TAG, env_tag(project, suffix))
    return Reference.parse(f"{repository}:{text}", settings.where("execution_env", "image", "tag"))


def env_tag(project: Project, suffix: str = "") -> str:
    return re.sub(r"[^\w.-]", "_", f"{project.settings.env}-{suffix}".rstrip("-"), flags=re.ASCII)


def commit_tags(project: Project) -> tuple[str, ...]:
    return (env_tag(project, project.commit.sha),) if project.commit else ()


def live_tags(project: Project) -> list[str]:
    """The tags that follow the live release."""
    tags = [env_tag(project)]
    if IMAGE_TAG not in project.settings.image.tag:
        tags.append(str(named(project, "").tag))
    return tags


def uses_registry(project: Project) -> bool:
    """`local` inherits no registry from `base`."""
    settings = project.settings
    if project.is_rehearsal:
        return False
    return not settings.is_local or settings.is_own("execution_env", "image", "repository")


def planned_build(project: Project, *, push: bool = False) -> ImageBuild:
    from dagship.delivery.images import context

    content = context.assemble(project.settings, project.engine)
    # A fixed tag follows the live release, so a build is always tagged by its inputs.
    tag = None if IMAGE_TAG in project.settings.image.tag else IMAGE_TAG
    return ImageBuild(
        context=content,
        folder=project.build / "image",
        name=named(project, content.hash, tag),
        more_tags=commit_tags(project) if push else (),
        push=push,
    )


def choose(project: Project, given: str | None, *, has_engine: bool = True) -> Choice | None:
    """Choose the image without asking the registry. There is none where tasks run on the worker."""
    settings = project.settings
    if given:
        if settings.execution.type == "bash":
            raise BadInput("--image has no use where tasks run on the worker", settings.where("execution_env", "type"))
        return Choice(given, Reference.parse(given))
    if not settings.runs_from_image:
        return None
    repository = str(settings.image.repository)
    tag = settings.image.tag
    if AIRFLOW_EXPRESSION.search(repository + tag):
        return Choice(repository if tag == IMAGE_TAG else f"{repository}:{tag}")
    if not (has_engine and settings.image.build):
        reference = named(project, project.commit.sha if project.commit else "")
        return Choice(str(reference), reference)
    built = planned_build(project)
    shown = named(project, built.context.hash)
    return Choice(str(shown), built.name, str(built.name)).pinned(built.recorded_digest())


def confirm(project: Project, choice: Choice, *, must_exist: bool) -> Choice:
    """Pin the image to what the registry has, and refuse another environment's."""
    from dagship.delivery.images.context import ENV_LABEL
    from dagship.delivery.images.registry import Registry

    reference = choice.reference
    if reference is None:
        return choice
    registry = Registry(reference)
    try:
        digest = registry.digest(reference.digest or reference.tag or "latest")
    except ServiceFailed:
        if must_exist:
            raise
        return choice
    if digest is None:
        if must_exist:
            raise Refused(
                f"the registry does not have {reference}",
                fix=f"Run `dagship image --env {project.settings.env}` first.",
            )
        return choice
    env = registry.labels(digest).get(ENV_LABEL, project.settings.env)
    if env != project.settings.env:
        raise Refused(
            f"{reference} was built for {env}, with that environment's profile",
            fix=f"Build one for {project.settings.env}.",
        )
    return choice.pinned(digest)
