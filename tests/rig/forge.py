"""A loopback server with the kit's files and git repositories, and gitlab-ci-local."""

import os
import re
import shutil

from tests.rig import tools
from tests.rig.server import Reply, Server


def kit_repository(folder):
    """The working tree, committed, so that the template under test installs the code under test."""
    for name in ("scripts", "images", "ci", ".github"):
        if (tools.ROOT / name).exists():
            shutil.copytree(tools.ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "constraints.txt", "README.md"):
        shutil.copy(tools.ROOT / name, folder)
    tools.commit(folder)
    return folder


def template_server():
    return Server(lambda request: Reply(200, (tools.ROOT / "ci/gitlab/pipeline.yml").read_bytes()))


class GitLab:
    def __init__(self, project):
        self.project = project
        self.program = tools.program("gitlab-ci-local")
        tools.program("rsync")

    def run(self, *arguments, code=0, **variables):
        """Returns the names of the jobs that passed, and the log."""
        given = [
            f"--variable={name}={value}"
            for name, value in ({"GITLAB_CI": "true", "CI_DEFAULT_BRANCH": "main"} | variables).items()
        ]
        argv = [
            self.program,
            "--force-shell-executor",
            "--shell-isolation",
            "--no-artifacts-to-source",
            "--concurrency=2",
            *given,
            *arguments,
        ]
        done = tools.run(*argv, cwd=self.project.root, env=os.environ | {"NO_COLOR": "1"}, check=False)
        log = done.stdout + done.stderr
        assert done.returncode == code, log[-12000:]
        return set(re.findall(r"PASS +dagship:(\S+)", log)), log

    def merge_request(self, *arguments, number=7, source_project=1, **variables):
        request = {
            "CI_PIPELINE_SOURCE": "merge_request_event",
            "CI_MERGE_REQUEST_IID": number,
            "CI_MERGE_REQUEST_PROJECT_ID": 1,
            "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": source_project,
        }
        return self.run(*arguments, **request, **variables)
