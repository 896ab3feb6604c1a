"""A user and password for a registry, from the places where kaniko and docker look."""

import base64
import json
import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from dagship import secrets
from dagship.delivery.images.reference import DOCKER_HUB
from dagship.errors import BadInput
from dagship.system import google, process


class Login(NamedTuple):
    user: str
    password: str


def find(host: str) -> Login | None:
    login = _from_docker_config(host) or _from_provider(host)
    if login:
        secrets.remember(login.password)
        secrets.remember(encoded(login))
    return login


def docker_config(host: str) -> str:
    """The text of a docker config that holds the login for this host alone."""
    login = find(host)
    auths = {host: {"auth": encoded(login)}} if login else {}
    return json.dumps({"auths": auths})


def encoded(login: Login) -> str:
    return base64.b64encode(":".join(login).encode()).decode()


def _from_docker_config(host: str) -> Login | None:
    path = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    sources = {
        "DOCKER_AUTH_CONFIG": os.environ.get("DOCKER_AUTH_CONFIG"),
        str(path): path.read_bytes() if path.is_file() else None,
    }
    server = "https://index.docker.io/v1/" if host == DOCKER_HUB else host
    for name, text in sources.items():
        try:
            if text and (login := _in_config(json.loads(text), server)):
                return login
        except (ValueError, AttributeError):
            raise BadInput(f"{name} is not a docker config", fix='It is JSON with "auths".') from None
    return None


def _in_config(config: Any, server: str) -> Login | None:
    for name, entry in config.get("auths", {}).items():
        # An entry is named by a host, or by a URL on that host.
        host = name.split("://")[-1].split("/")[0]
        if server not in (name, host):
            continue
        if entry.get("auth"):
            user, _, password = base64.b64decode(entry["auth"]).decode().partition(":")
            return Login(user, password)
        if entry.get("password"):
            return Login(entry.get("username", ""), entry["password"])
    helper = config.get("credHelpers", {}).get(server) or config.get("credsStore")
    return _from_helper(helper, server) if helper else None


def _from_helper(helper: str, server: str) -> Login | None:
    program = shutil.which(f"docker-credential-{helper}")
    if program is None:
        return None
    done = process.capture([program, "get"], Path.cwd(), stdin=server)
    if done.code:
        return None
    answer = json.loads(done.output)
    return Login(answer["Username"], answer["Secret"])


def _from_provider(host: str) -> Login | None:
    """The login that GitLab, GitHub or Google gives for its own registry."""
    env = os.environ
    if host == env.get("CI_REGISTRY") and env.get("CI_REGISTRY_PASSWORD"):
        return Login(env.get("CI_REGISTRY_USER", "gitlab-ci-token"), env["CI_REGISTRY_PASSWORD"])
    if host == "ghcr.io" and env.get("GITHUB_TOKEN"):
        return Login(env.get("GITHUB_ACTOR", "x-access-token"), env["GITHUB_TOKEN"])
    if f".{host}".endswith((".pkg.dev", ".gcr.io")):
        return Login("oauth2accesstoken", google.access_token(google.default_credentials()))
    return None
