"""The ways to run an engine's tasks. Each is one module, which implements `graph.model.Runner`."""

from dagship.config.settings import Settings
from dagship.graph.model import Runner
from dagship.runners.pods import Pods
from dagship.runners.worker import Worker


def choose(settings: Settings, image: str | None, folder: str) -> Runner:
    """`image` is what the tasks run, if they run one. Otherwise the worker has the project in `folder`."""
    if image:
        return Pods.of(settings, image)
    return Worker(folder, settings.task_envs)
