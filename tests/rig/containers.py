"""A real registry and buildah, with every public image name led to that registry."""

import base64
import json
import os
import shlex
import shutil
import ssl
import sys
from pathlib import Path

import bcrypt
import httpx
import pytest
from filelock import FileLock

from tests.rig import tools

USER, PASSWORD = "pusher", "registry-s3cret"
_MANIFESTS = "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json"


class Registry:
    def __init__(self, port, storage):
        self.port, self.storage = port, storage
        self.host = f"127.0.0.1:{port}"
        self._client = httpx.Client(
            base_url=f"http://{self.host}/v2", auth=(USER, PASSWORD), headers={"Accept": _MANIFESTS}
        )

    def tags(self, path):
        names = self._client.get(f"/{path}/tags/list").json().get("tags") or []
        return {name: self._client.head(f"/{path}/manifests/{name}").headers["Docker-Content-Digest"] for name in names}

    def layers(self, path, name):
        return [layer["digest"] for layer in self._client.get(f"/{path}/manifests/{name}").json()["layers"]]

    def blob(self, path, digest):
        return self._client.get(f"/{path}/blobs/{digest}").content

    def stored(self):
        return sorted(path for path in self.storage.rglob("*") if path.is_file())


@pytest.fixture
def registry(tmp_path_factory, monkeypatch):
    folder, port = tmp_path_factory.mktemp("registry"), tools.free_port()
    (folder / "users").write_bytes(USER.encode() + b":" + bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)))
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"addr": f"127.0.0.1:{port}"},
        "auth": {"htpasswd": {"realm": "test", "path": str(folder / "users")}},
    }
    (folder / "config.yml").write_text(json.dumps(config))
    auths = {"auths": {f"127.0.0.1:{port}": {"auth": base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()}}}
    (folder / "config.json").write_text(json.dumps(auths))
    with tools.serving(
        [tools.program("docker-registry"), "serve", folder / "config.yml"], folder / "log", port, env={}
    ):
        monkeypatch.setenv("DOCKER_CONFIG", str(folder))
        monkeypatch.setenv("REGISTRY_AUTH_FILE", str(folder / "config.json"))
        yield Registry(port, folder / "data")


class Buildah:
    def __init__(self, registry, folder):
        self.registry, self.folder = registry, folder
        self.program = tools.program("buildah")

    def __call__(self, *arguments, **options):
        return tools.run(self.program, *arguments, **options).stdout.strip()

    def provide_base(self, name, *packages, node=None):
        """A Debian root with `packages`, under a public image's name."""
        rootfs = tools.TOOLS / f"rootfs-{'-'.join(packages)}"
        rootfs.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{rootfs}.lock"):
            if not (rootfs / "ready").exists():
                shutil.rmtree(rootfs, ignore_errors=True)
                tools.run(
                    tools.program("debootstrap"),
                    "--variant=minbase",
                    f"--include=ca-certificates,{','.join(packages)}",
                    "bookworm",
                    rootfs,
                )
                shutil.rmtree(rootfs / "var/cache/apt/archives")
                (rootfs / "ready").touch()
        container = self("from", "scratch")
        self("add", "--quiet", container, rootfs, "/")
        self("add", "--quiet", container, Path(ssl.get_default_verify_paths().cafile).resolve(), "/etc/host-ca.pem")
        if node:
            npm = Path(tools.program("npm")).resolve()
            self("add", "--quiet", container, Path(node).resolve(), "/usr/local/bin/node")
            self("add", "--quiet", container, npm.parents[1], "/usr/local/lib/npm")
            self("run", container, "/bin/ln", "-s", f"/usr/local/lib/npm/bin/{npm.name}", "/usr/local/bin/npm")
        settings = (
            "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "PIP_CERT=/etc/host-ca.pem",
            "NODE_EXTRA_CA_CERTS=/etc/host-ca.pem",
        )
        self("config", *(f"--env={setting}" for setting in settings), container)
        self(
            "commit",
            "--quiet",
            "--rm",
            "--tls-verify=false",
            container,
            f"docker://{self.registry.host}/library/{name}",
        )

    def kaniko_path(self):
        """A PATH like that of kaniko's image: busybox, and a stand-in `executor` that builds with buildah."""
        folder = self.folder / "kaniko"
        folder.mkdir()
        tools.run(tools.program("busybox"), "--install", "-s", folder)
        command = shlex.join(
            [f"PATH={os.environ['PATH']}", sys.executable, "-P", str(Path(__file__).with_name("kaniko_stand_in.py"))]
        )
        (folder / "executor").write_text(f'#!/bin/sh\nexec /usr/bin/env {command} "$@"\n')
        (folder / "executor").chmod(0o755)
        return folder


@pytest.fixture
def buildah(registry, tmp_path_factory, monkeypatch):
    if os.geteuid() != 0:
        tools.missing("buildah's chroot isolation needs root")
    folder = tmp_path_factory.mktemp("buildah")
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
    )
    (folder / "registries.conf").write_text(
        'unqualified-search-registries = ["docker.io"]\n'
        + "".join(
            f'[[registry]]\nprefix = "{prefix}"\nlocation = "{registry.host}"\ninsecure = true\n'
            for prefix in ("docker.io", registry.host)
        )
    )
    monkeypatch.setenv("BUILDAH_ISOLATION", "chroot")
    monkeypatch.setenv("CONTAINERS_STORAGE_CONF", str(folder / "storage.conf"))
    monkeypatch.setenv("CONTAINERS_REGISTRIES_CONF", str(folder / "registries.conf"))
    yield Buildah(registry, folder)
    shutil.rmtree(folder / "graph", ignore_errors=True)
