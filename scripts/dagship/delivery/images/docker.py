"""Building through a Docker engine's API."""

from collections.abc import Iterable
from typing import Any

from dagship import log
from dagship.delivery.images import credentials
from dagship.delivery.images.build import ImageBuild
from dagship.errors import CheckFailed, DagshipError, ServiceFailed, Where, missing_extra


def connect() -> Any:
    try:
        import docker
    except ImportError:
        raise missing_extra("docker", "the docker builder") from None
    try:
        version = docker.from_env(timeout=5).api.api_version
        return docker.from_env(version=version, timeout=3600).api
    except (docker.errors.DockerException, OSError):
        raise ServiceFailed(
            "no Docker engine answers", fix="Start one, set DOCKER_HOST, or choose another --builder."
        ) from None


def build(image: ImageBuild) -> None:
    engine = connect()
    try:
        events = engine.build(
            str(image.context_dir),
            tag=str(image.name),
            rm=True,
            decode=True,
            buildargs=image.context.build_args,
            labels=image.context.labels,
            # Composer's nodes are x86, whatever the laptop is.
            platform="linux/amd64",
        )
        _follow(events, CheckFailed, Where(image.context_dir / "Dockerfile"))
        if image.push:
            login = credentials.find(image.name.host)
            auth = {"username": login.user, "password": login.password} if login else None
            events = engine.push(image.name.repository, image.name.tag, stream=True, decode=True, auth_config=auth)
            _follow(events, ServiceFailed)
    except OSError as error:
        raise ServiceFailed(f"the Docker engine failed: {error}") from None


def _follow(events: Iterable[dict[str, Any]], failure: type[DagshipError], where: Where | None = None) -> None:
    """The SDK raises nothing when a build or push fails: the error is one of the events."""
    for event in events:
        if "error" in event:
            raise failure(f"docker: {event['error'].strip()}", where)
        if text := event.get("stream", "").strip():
            log.say(text)
