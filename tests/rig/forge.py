"""A loopback server with the kit's files and git repositories, and both forges' local runners."""

import json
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


class Notes(Server):
    """A merge request's comments, as either forge serves them."""

    def __init__(self, others=0):
        super().__init__()
        self.notes = [{"id": number, "body": f"> <!-- dagship --> a reply {number}"} for number in range(others)]

    @property
    def ours(self):
        (note,) = (note for note in self.notes if note["body"].startswith("<!-- dagship"))
        return note["body"]

    def variables(self, forge):
        if forge == "gitlab":
            return {
                "CI_API_V4_URL": f"{self.url}/api/v4",
                "CI_MERGE_REQUEST_PROJECT_ID": "1",
                "CI_MERGE_REQUEST_IID": "7",
                "DAGSHIP_GITLAB_TOKEN": "forge-token",
            }
        event = {"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": "pull_request", "GITHUB_REF": "refs/pull/7/merge"}
        return event | {"GITHUB_API_URL": self.url, "GITHUB_REPOSITORY": "team/shop", "GITHUB_TOKEN": "forge-token"}

    def answer(self, request):
        if "forge-token" not in (
            request.headers["PRIVATE-TOKEN"],
            request.headers.get("Authorization", "").removeprefix("Bearer "),
        ):
            return Reply(401, {"message": "Unauthorized"})
        route = f"{request.method} {request.path}"
        threads = "(/api/v4/projects/1/merge_requests/7/notes|/repos/team/shop/issues/7/comments)"
        if re.fullmatch(f"GET {threads}", route):
            size = min(int(request.query.get("per_page", 20)), 100)
            return Reply(200, self.notes[(int(request.query.get("page", 1)) - 1) * size :][:size])
        if re.fullmatch(f"POST {threads}", route):
            self.notes.append({"id": len(self.notes), "body": request.json["body"]})
            return Reply(201, self.notes[-1])
        if edit := re.fullmatch(
            r"(?:PUT /api/v4/projects/1/merge_requests/7/notes|PATCH /repos/team/shop/issues/comments)/(\d+)", route
        ):
            self.notes[int(edit[1])]["body"] = request.json["body"]
            return Reply(200, self.notes[int(edit[1])])
        return Reply(404, {"message": "Not Found"})


class GitLab:
    """Includes the template by URL."""

    def __init__(self, project, kit, kaniko_path, notes, server):
        self.project, self.notes = project, notes
        self.program = tools.program("rsync") and tools.program("gitlab-ci-local")
        inputs = {"kit_url": kit.as_uri(), "dbt_version": "", "runner_tags": ["data"], "prod_env": "prod"}
        pipeline = {
            "include": [{"remote": f"{server.url}/ci/gitlab/pipeline.yml", "inputs": inputs}],
            # The shell executor ignores `image:`, so the job gets kaniko's PATH instead.
            ".dagship:kaniko": {"before_script": [f"export PATH={kaniko_path}"]},
        }
        project.write({".gitlab-ci.yml": json.dumps(pipeline), ".gitignore": ".gitlab-ci-local"}).commit()
        project.git("remote", "add", "origin", f"{server.url}/team/shop.git")

    def _run(self, *jobs, passes=True, **variables):
        self.project.commit()
        shutil.rmtree(self.project / ".gitlab-ci-local", ignore_errors=True)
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
            *jobs,
        ]
        done = tools.run(*argv, cwd=self.project.root, env=os.environ | {"NO_COLOR": "1"}, check=False)
        assert (done.returncode == 0) == passes, (done.stdout + done.stderr)[-9000:]

    def merge_request(self, *jobs, passes=True, is_fork=False):
        request = {"CI_PIPELINE_SOURCE": "merge_request_event", "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": 1 + is_fork}
        self._run(*jobs, passes=passes, **request, **self.notes.variables("gitlab"))

    def merge(self):
        self._run(DAGSHIP_PROD_ENV="")

    def close(self):
        self.merge_request("dagship:teardown")

    def tag(self):
        self._run(CI_COMMIT_TAG="v1", CI_COMMIT_REF_PROTECTED="true", CI_COMMIT_BRANCH="")


_STAND_IN = "inputs: {name: {}, path: {}, pattern: {}}\nruns:\n  using: composite\n  steps:\n    - shell: bash\n      run: |\n        "
_ARTIFACTS = {
    "upload": 'if [ -d "${{ inputs.path }}" ]; then cp -r "${{ inputs.path }}" "$STORE/${{ inputs.name }}"; fi',
    "download": 'for one in "$STORE"/${{ inputs.pattern }}; do [ -d "$one" ] || continue; mkdir -p "${{ inputs.path }}"; cp -r "$one"/. "${{ inputs.path }}"; done',
}
# Runs the script that kaniko's container would, with that container's PATH.
_DOCKER = """#!/bin/sh
[ "$1 $2 $3 $7 $8 ${10}" = "run --rm --volume --entrypoint /busybox/sh /workspace/kaniko.sh" ] || exit 125
PATH=%s REGISTRY_AUTH_FILE="${6%%%%:*}/config.json" sh -c '[ -e "$REGISTRY_AUTH_FILE" ] || unset REGISTRY_AUTH_FILE; sh "$0"' "${4%%:*}/kaniko.sh"
"""


class GitHub:
    """Calls the reusable workflow under act. The artifact actions and `docker` are stand-ins."""

    def __init__(self, project, kit, kaniko_path, notes, server):
        self.project, self.notes, self.scratch = project, notes, kit.parent
        self.program = tools.program("act")
        self.mapped = [f"team/dagship@main={kit}"]
        workflow = (kit / ".github/workflows/pipeline.yml").read_text()
        # act has no protected refs.
        (kit / ".github/workflows/pipeline.yml").write_text(workflow.replace("github.ref_protected", "true"))
        for verb, script in _ARTIFACTS.items():
            (self.scratch / verb).mkdir()
            (self.scratch / verb / "action.yml").write_text(_STAND_IN + script)
            self.mapped.append(f"{re.search(f'actions/{verb}-artifact@[0-9a-f]+', workflow)[0]}={self.scratch / verb}")
        (self.scratch / "checkout").mkdir()
        (self.scratch / "checkout/action.yml").write_text(_STAND_IN + f"cp -a '{project.root}'/. .")
        self.mapped.append(f"{re.search('actions/checkout@[0-9a-f]+', workflow)[0]}={self.scratch / 'checkout'}")
        (self.scratch / "bin").mkdir()
        (self.scratch / "bin/docker").write_text(_DOCKER % kaniko_path)
        (self.scratch / "bin/docker").chmod(0o755)
        call = {
            "uses": "team/dagship/.github/workflows/pipeline.yml@main",
            "with": {"kit_url": kit.as_uri(), "dbt_version": "", "prod_env": "prod"},
        }
        project.write(
            {".github/workflows/ci.yml": json.dumps({"on": ["pull_request", "push"], "jobs": {"dagship": call}})}
        ).commit()
        project.git("remote", "add", "origin", f"{server.url}/team/shop.git")

    def _run(self, name, event, *arguments, passes=True):
        commit, store = self.project.commit(), self.scratch / "store"
        shutil.rmtree(store, ignore_errors=True)
        store.mkdir()
        (self.scratch / "event.json").write_text(
            json.dumps(event | {"after": commit, "repository": {"default_branch": "main"}})
        )
        argv = [
            self.program,
            name,
            "--eventpath",
            self.scratch / "event.json",
            "-P",
            "ubuntu-latest=-self-hosted",
            "--action-offline-mode",
        ]
        argv += [
            "--no-cache-server",
            "--artifact-server-addr=127.0.0.1",
            "--container-daemon-socket=-",
            "--secret=GITHUB_TOKEN=forge-token",
        ]
        argv += [
            f"--env=GITHUB_API_URL={self.notes.url}",
            "--env=GITHUB_REPOSITORY=team/shop",
            *(f"--local-repository={pair}" for pair in self.mapped),
        ]
        env = os.environ | {"STORE": str(store), "PATH": f"{self.scratch / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        done = tools.run(*argv, *arguments, cwd=self.project.root, env=env, check=False)
        assert (done.returncode == 0) == passes, (done.stdout + done.stderr)[-9000:]

    def merge_request(self, action="synchronize", passes=True, is_fork=False):
        head = {"sha": self.project.commit(), "repo": {"full_name": "fork/shop" if is_fork else "team/shop"}}
        self._run(
            "pull_request",
            {"action": action, "number": 7, "pull_request": {"number": 7, "head": head, "user": {"login": "someone"}}},
            passes=passes,
        )

    def merge(self):
        self._run("push", {"ref": "refs/heads/main"})

    def close(self):
        self.merge_request("closed")

    def tag(self):
        self._run("push", {"ref": "refs/tags/v1"})
