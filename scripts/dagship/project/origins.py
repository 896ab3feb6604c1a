"""Where the kit and a project are hosted, as far as a new project's CI file has to know."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path

from dagship import log
from dagship.delivery import git
from dagship.errors import BadInput
from dagship.writers import kit_address
from dagship.writers.kit_address import KitAddress

_NO_KIT_URL = "https://git.example.com/your-group/dagship.git"


def kit(url: str | None, ref: str | None) -> KitAddress:
    """The kit's address, which by default is where this dagship was installed from."""
    origin = json.loads(distribution("dagship").read_text("direct_url.json") or "{}")
    if not url and "vcs_info" in origin:
        url = origin["url"]
        ref = ref or origin["vcs_info"].get("requested_revision") or origin["vcs_info"]["commit_id"]
    if not url:
        log.warn(
            f"the CI file names {_NO_KIT_URL}",
            fix="Replace it with the address of your copy of dagship, or give --kit-url.",
        )
    if not re.fullmatch(r"[\w@:/.+%~-]*", f"{url or ''}{ref or ''}"):
        raise BadInput("the kit's URL or ref has a character that neither can have")
    return KitAddress(kit_address.split(url or _NO_KIT_URL), ref or "main")


def is_on_same_server(kit: KitAddress, root: Path, forge: str) -> bool:
    """A project with no remote yet is taken to be on the kit's server, unless the forge rules that out."""
    if forge == "gitlab" and kit.url.hostname == kit_address.GITHUB:
        return False
    origin = git.ask(root, "remote", "get-url", "origin")
    host = kit_address.split(origin).hostname if origin else None
    # A host without a dot is an alias in someone's SSH config, and says nothing.
    return host is None or "." not in host or kit.for_ci == _NO_KIT_URL or host == kit.url.hostname


def default_branches(root: Path) -> list[str]:
    """The remote's default branch if the clone knows it, and otherwise each branch that it may be."""
    if known := git.ask(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return [known.removeprefix("origin/")]
    current = git.ask(root, "symbolic-ref", "--short", "HEAD")
    return sorted({"main", "master", current or "main"})
