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


def build(job: ImageBuild) -> None:
    engine = connect()
    try:
        # Composer's nodes are x86, whatever the laptop is.
        options = {"buildargs": job.context.build_args, "labels": job.context.labels, "platform": "linux/amd64"}
        _follow(
            engine.build(str(job.context_dir), tag=str(job.name), rm=True, decode=True, **options), CheckFailed, job
        )
        if job.push:
            login = credentials.find(job.name.host)
            auth = {"username": login[0], "password": login[1]} if login else None
            _follow(
                engine.push(job.name.repository, job.name.tag, stream=True, decode=True, auth_config=auth),
                ServiceFailed,
                job,
            )
    except OSError as error:
        raise ServiceFailed(f"the Docker engine failed: {error}") from None


def _follow(events: Iterable[dict[str, Any]], failure: type[DagshipError], job: ImageBuild) -> None:
    """The SDK raises nothing when a build or push fails: the error is one of the events."""
    for event in events:
        if "error" in event:
            where = Where(job.context_dir / "Dockerfile") if failure is CheckFailed else None
            raise failure(f"docker: {event['error'].strip()}", where)
        if text := event.get("stream", "").strip():
            log.say(text)
