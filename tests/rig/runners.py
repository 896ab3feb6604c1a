"""Both templates under their forges' local runners, from the CI file that `dagship init` writes."""

import json
import os
import re
import shutil
import time

import yaml

from tests.rig import tools
from tests.rig.forge import JOB_TOKEN, KIT_TOKEN


class Runner:
    """`inputs` are given to the template besides kit_url and kit_ref. `kaniko_path` is the PATH of kaniko's job."""

    def __init__(self, project, kit, notes, kaniko_path, **inputs):
        self.project, self.kit, self.notes = project, kit, notes
        self.scratch = kit.repository.parent
        self.variables = {}
        self.log = ""
        project.write({".gitignore": ".gitlab-ci-local\nbuild"}).commit()
        project.git("remote", "add", "origin", f"{kit.url}/team/shop.git")
        # Only the CI file is kept, so that the project stays as the test wrote it.
        project.run("init", "--ci", self.forge, "--kit-url", kit.git_url)
        written = yaml.safe_load((project / self.file).read_text())
        project.git("clean", "-fdq")
        project.write({self.file: json.dumps(self.adapt(written, inputs, kaniko_path))}).commit()

    def execute(self, argv, env, passes):
        self.started = time.perf_counter()
        done = tools.run(*argv, cwd=self.project.root, env=os.environ | env, check=False)
        self.log = done.stdout + done.stderr
        assert (done.returncode == 0) == passes, self.log[-9000:]

    def forget_caches(self):
        for cache in (*self.project.root.glob(".gitlab-ci-local/cache"), *self.scratch.glob("caches/*")):
            shutil.rmtree(cache) if cache.is_dir() else cache.unlink()

    def head(self):
        has_changes = self.project.git("status", "--porcelain")
        return self.project.commit() if has_changes else self.project.git("rev-parse", "HEAD")

    @property
    def stages(self):
        """The stages that the last pipeline began, as each job's log announces them."""
        return re.findall(r"[>|] == ([a-z-]+)$", self.log, re.MULTILINE)


class GitLab(Runner):
    forge = "gitlab"
    file = ".gitlab-ci.yml"

    def adapt(self, written, inputs, kaniko_path):
        self.program = tools.program("rsync") and tools.program("gitlab-ci-local")
        (self.include,) = written["include"]
        del self.include["inputs"]["prod_env"]
        self.include["inputs"] |= inputs
        # The shell executor ignores `image:`, so the job gets kaniko's PATH instead.
        return written | {".dagship:kaniko": {"before_script": [f"export PATH={kaniko_path}"]}}

    def _run(self, *jobs, passes=True, **variables):
        self.head()
        state = self.project / ".gitlab-ci-local"
        for name in ("artifacts", "builds"):
            shutil.rmtree(state / name, ignore_errors=True)
        # GitLab reads an included project itself, as the user. The jobs have only their tokens.
        included = state / "includes/127.0.0.1" / self.include["project"] / self.include["ref"] / self.include["file"]
        included.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.kit.repository / self.include["file"], included)
        always = {
            "GITLAB_CI": "true",
            "CI_DEFAULT_BRANCH": "main",
            "CI_JOB_TOKEN": JOB_TOKEN,
            "CI_PROJECT_ID": 1,
            "CI_API_V4_URL": f"{self.notes.url}/api/v4",
        }
        given = [f"--variable={name}={value}" for name, value in (always | variables | self.variables).items()]
        options = ["--force-shell-executor", "--shell-isolation", "--no-artifacts-to-source", "--concurrency=2"]
        self.execute([self.program, *options, *given, *jobs], {"NO_COLOR": "1"}, passes)

    def merge_request(self, *jobs, passes=True, is_fork=False):
        request = {"CI_PIPELINE_SOURCE": "merge_request_event", "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": 1 + is_fork}
        self._run(*jobs, passes=passes, **request, **self.notes.variables("gitlab"))

    def merge(self, passes=True):
        self._run(passes=passes)

    def start_by_hand(self, **overrides):
        self._run(CI_PIPELINE_SOURCE="web", **{f"DAGSHIP_{name.upper()}": "true" for name in overrides})

    def close(self):
        self.merge_request("dagship:teardown")

    def tag(self, passes=True):
        self._run(passes=passes, CI_COMMIT_TAG="v1", CI_COMMIT_REF_PROTECTED="true", CI_COMMIT_BRANCH="")


_COMPOSITE = "inputs: {name: {}, path: {}, pattern: {}}\nruns:\n  using: composite\n  steps:\n    - shell: bash\n      run: |\n        "
_UPLOAD = 'if [ -d "${{ inputs.path }}" ]; then cp -r "${{ inputs.path }}" "$STORE/${{ inputs.name }}"; fi'
_DOWNLOAD = 'for one in "$STORE"/${{ inputs.pattern }}; do [ -d "$one" ] || continue; mkdir -p "${{ inputs.path }}"; cp -r "$one"/. "${{ inputs.path }}"; done'
_CACHE = {
    "action.yml": "inputs: {path: {}, key: {}, restore-keys: {}, lookup-only: {}}\nruns: {using: node20, main: restore.js, post: save.js, post-if: success()}",
    "restore.js": """const {execFileSync} = require("child_process"), env = process.env, file = `${env.CACHES}/${env.INPUT_KEY}`;
        if (env["INPUT_LOOKUP-ONLY"] !== "true" && require("fs").existsSync(file)) execFileSync("tar", ["-xf", file]);""",
    "save.js": """const {execFileSync} = require("child_process"), env = process.env, file = `${env.CACHES}/${env.INPUT_KEY}`;
        if (!require("fs").existsSync(file)) execFileSync("tar", ["-cf", file, env.INPUT_PATH]);""",
}
# Runs the script that kaniko's container would, with that container's PATH.
_DOCKER = """#!/bin/sh
[ "$1 $2 $3 $7 $8 ${10}" = "run --rm --volume --entrypoint /busybox/sh /workspace/kaniko.sh" ] || exit 125
PATH=%s REGISTRY_AUTH_FILE="${6%%%%:*}/config.json" sh -c '[ -e "$REGISTRY_AUTH_FILE" ] || unset REGISTRY_AUTH_FILE; sh "$0"' "${4%%:*}/kaniko.sh"
"""


class GitHub(Runner):
    """Under act. The marketplace's actions and `docker` are stand-ins."""

    forge = "github"
    file = ".github/workflows/dagship.yml"

    def adapt(self, written, inputs, kaniko_path):
        self.program = tools.program("act")
        called = self.kit.repository / ".github/workflows/pipeline.yml"
        workflow = called.read_text()
        # act has no protected refs.
        called.write_text(workflow.replace("github.ref_protected", "true"))
        self.mapped = [f"team/dagship@main={self.kit.repository}"]
        stand_ins = {
            "checkout": {"action.yml": _COMPOSITE + f"cp -a '{self.project.root}'/. ."},
            "upload-artifact": {"action.yml": _COMPOSITE + _UPLOAD},
            "download-artifact": {"action.yml": _COMPOSITE + _DOWNLOAD},
            "cache": _CACHE,
        }
        for name, content in (stand_ins | {"bin": {"docker": _DOCKER % kaniko_path}, "caches": {}}).items():
            (self.scratch / name).mkdir()
            for file, text in content.items():
                (self.scratch / name / file).write_text(text)
            if used := re.search(f"actions/{name}@[0-9a-f]+", workflow):
                self.mapped.append(f"{used[0]}={self.scratch / name}")
        (self.scratch / "bin/docker").chmod(0o755)
        call = written["jobs"]["dagship"]
        del call["with"]["prod_env"]
        call["with"] |= inputs
        # YAML reads the key `on` as true.
        return {"on": written.pop(True)} | written

    def _run(self, name, event, passes=True):
        commit, store = self.head(), self.scratch / "store"
        shutil.rmtree(store, ignore_errors=True)
        store.mkdir()
        event_file = self.scratch / "event.json"
        event_file.write_text(json.dumps(event | {"after": commit, "repository": {"default_branch": "main"}}))
        lines = "\n".join(f"{name}={value}" for name, value in self.variables.items())
        argv = [
            self.program,
            name,
            f"--eventpath={event_file}",
            f"--workflows={self.file}",
            "--platform=ubuntu-latest=-self-hosted",
            "--action-offline-mode",
            "--no-cache-server",
            "--artifact-server-addr=127.0.0.1",
            "--container-daemon-socket=-",
            "--secret=GITHUB_TOKEN=forge-token",
            f"--secret=DAGSHIP_KIT_TOKEN={KIT_TOKEN}",
            f"--secret=DAGSHIP_VARIABLES={lines or '#none'}",
            f"--env=GITHUB_API_URL={self.notes.url}",
            "--env=GITHUB_REPOSITORY=team/shop",
            *(f"--local-repository={pair}" for pair in self.mapped),
        ]
        env = {
            "STORE": str(store),
            "CACHES": str(self.scratch / "caches"),
            "PATH": f"{self.scratch / 'bin'}{os.pathsep}{os.environ['PATH']}",
        }
        self.execute(argv, env, passes)

    def merge_request(self, action="synchronize", passes=True, is_fork=False):
        head = {"sha": self.head(), "repo": {"full_name": "fork/shop" if is_fork else "team/shop"}}
        pull_request = {"number": 7, "head": head, "user": {"login": "someone"}, "merged": action == "closed"}
        self._run("pull_request", {"action": action, "number": 7, "pull_request": pull_request}, passes)

    def merge(self, passes=True):
        self._run("push", {"ref": "refs/heads/main"}, passes)

    def start_by_hand(self, **overrides):
        self._run("workflow_dispatch", {"ref": "refs/heads/main", "inputs": dict.fromkeys(overrides, "true")})

    def close(self):
        self.merge_request("closed")

    def tag(self, passes=True):
        self._run("push", {"ref": "refs/tags/v1"}, passes)
