"""A client of the registry API, which looks up an image's digest and labels, and sets its tags."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.request import parse_http_list, parse_keqv_list

import httpx

from dagship import files, http, log, secrets
from dagship.delivery.images import credentials
from dagship.delivery.images.reference import DOCKER_HUB, Reference

_ACCEPT = ", ".join(
    (
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.oci.image.index.v1+json",
        "application/vnd.docker.distribution.manifest.v2+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
    )
)

# Registries do not agree on how to refuse a change to an immutable tag.
_TAG_IS_IMMUTABLE = (400, 403, 405, 409, 412)


def missing(images: Mapping[str, Reference]) -> Iterator[str]:
    """The keys of the pinned images that their registries do not have."""
    registries: dict[str, Registry] = {}
    for key, image in images.items():
        if image.repository not in registries:
            registries[image.repository] = Registry(image)
        if registries[image.repository].digest(str(image.digest)) is None:
            yield key


class Registry:
    """The repository of one image, in that image's registry."""

    def __init__(self, image: Reference) -> None:
        self._image = image
        host = "registry-1.docker.io" if image.host == DOCKER_HUB else image.host
        scheme = "http" if image.is_loopback else "https"
        self._base = f"{scheme}://{host}/v2/{image.path}"
        self._service = http.Service(f"the registry {image.host}", follow_redirects=True, headers={"Accept": _ACCEPT})

    def digest(self, name: str) -> str | None:
        """The digest that a tag or a digest leads to, or None if the registry lacks it."""
        reply = self._call("HEAD", f"manifests/{name}", also=(404,))
        if reply.status_code == 404:
            return None
        return reply.headers.get("Docker-Content-Digest") or f"sha256:{files.sha256(self._manifest(name).content)}"

    def labels(self, digest: str) -> dict[str, str]:
        """For an index of several platforms' images, these are the labels of the first."""
        manifest = self._service.json(self._manifest(digest))
        if "manifests" in manifest:
            return self.labels(manifest["manifests"][0]["digest"])
        config = self._service.json(self._call("GET", f"blobs/{manifest['config']['digest']}"))
        return dict((config.get("config") or {}).get("Labels") or {})

    def tag(self, digest: str, *tags: str) -> None:
        """A tag that the registry will not move stays where it is. No DAG depends on one, since DAGs pin digests."""
        for tag in tags:
            current = self.digest(tag)
            if current == digest:
                continue
            manifest = self._manifest(digest)
            reply = self._call(
                "PUT",
                f"manifests/{tag}",
                also=_TAG_IS_IMMUTABLE if current else (),
                content=manifest.content,
                headers={"Content-Type": manifest.headers["Content-Type"]},
            )
            if not reply.is_success:
                log.warn(
                    f"the tag {tag} still names an earlier image: {self._service.failure(reply)}",
                    fix="DAGs pin the image's digest, so they do not depend on it.",
                )

    def _manifest(self, name: str) -> httpx.Response:
        return self._call("GET", f"manifests/{name}")

    def _call(self, method: str, path: str, *, also: tuple[int, ...] = (), **options: Any) -> httpx.Response:
        """Send a request, and log in if the registry asks for that. Statuses in `also` are not failures."""
        url = f"{self._base}/{path}"
        reply = self._service.call(method, url, also=(401, *also), **options)
        if reply.status_code == 401:
            actions = "pull,push" if method == "PUT" else "pull"
            self._service.client.headers["Authorization"] = self._answer(reply, actions)
            reply = self._service.call(method, url, also=also, **options)
        return reply

    def _answer(self, reply: httpx.Response, actions: str) -> str:
        """The Authorization header that a challenge asks for."""
        scheme, _, rest = reply.headers.get("WWW-Authenticate", "").partition(" ")
        login = credentials.find(self._image.host)
        if scheme.lower() != "bearer":
            if not login:
                raise self._service.failure(reply)
            return f"Basic {credentials.encoded(login)}"
        challenge = parse_keqv_list(parse_http_list(rest))
        self._service.client.headers.pop("Authorization", None)
        query = {"service": challenge.get("service", ""), "scope": f"repository:{self._image.path}:{actions}"}
        granted = self._service.json(self._service.call("GET", challenge["realm"], params=query, auth=login))
        return f"Bearer {secrets.remember(granted.get('token') or granted['access_token'])}"
