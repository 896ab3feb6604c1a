"""Legal and distinct LookML names, which depend on no order."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dagship import files, log
from dagship.errors import BadInput, Where

_ILLEGAL = re.compile(r"[^a-z0-9_]")


class Claim(NamedTuple):
    """Something that needs a name."""

    # This says what it is, in words that no other claim has: `the column "price $"`.
    owner: str
    text: str
    # Whether `meta` chose this name. Such a name is used or refused, and never replaced.
    is_chosen: bool = False
    # Whether the text was put together by dagship, and so gives way to one that the user wrote.
    is_derived: bool = False


def legal(text: object) -> str:
    return _ILLEGAL.sub("_", str(text).lower())


def label(claim: Claim, name: str) -> str | None:
    """Looker makes a label from the name, and one with a hash in it would tell a reader little."""
    return None if name == legal(claim.text) else claim.text


def hashed(text: str, owner: str, taken: Collection[str]) -> str:
    name = f"{legal(text).strip('_') or 'u'}_{files.sha256(owner.encode())[:6]}"
    while name in taken:
        name += "_"
    return name


def _distance(claim: Claim) -> int:
    """How much of the text is lost in its legal form."""
    if claim.is_derived:
        return 3
    name = legal(claim.text)
    if claim.text == name:
        return 0
    if claim.text.lower() == name:
        return 1
    return 2


def assign(claims: Sequence[Claim], where: Where | None) -> dict[Claim, str]:
    """Of several claims to one name, the one whose text is closest keeps it. The others get a hash of their own."""
    rivals: dict[str, list[Claim]] = {}
    for claim in claims:
        rivals.setdefault(legal(claim.text), []).append(claim)
    names = {}
    for name, group in rivals.items():
        closest = group[0] if len(group) == 1 else _closest(group, name, where)
        # A text without an ASCII letter or a digit leaves only underscores, so it gets a hash too.
        if closest and name.strip("_"):
            names[closest] = name
    taken = set(rivals)
    for claim in sorted(set(claims) - names.keys()):
        names[claim] = hashed(claim.text, claim.owner, taken)
        taken.add(names[claim])
        if legal(claim.text).strip("_"):
            message = f"{claim.owner} is {names[claim]} in LookML, since another name also becomes {legal(claim.text)}"
            log.warn(message, where)
    return names


def _closest(rivals: Sequence[Claim], name: str, where: Where | None) -> Claim | None:
    """The claim that keeps `name`, or None if two are equally close to it."""
    spelled_out = [claim for claim in rivals if _distance(claim) <= 1]
    if len(spelled_out) > 1 and any(claim.is_chosen for claim in spelled_out):
        owners = " and ".join(claim.owner for claim in spelled_out)
        raise BadInput(f"{owners} would have one name in LookML, {name}", where, "Rename one in `meta`.")
    first, second, *_ = sorted(rivals, key=_distance)
    return first if _distance(first) < _distance(second) else None
