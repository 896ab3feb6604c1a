"""Airflow ids made from any name."""

import re

from dagship.files import sha256

_LEGAL = re.compile(r"\w[\w-]*(\.[\w-]+)*")
_LONGEST = 190


def legal(name: str) -> str:
    """Return the name if Airflow takes it. Otherwise clean it, and add a hash to keep it apart from similar names."""
    if len(name) <= _LONGEST and _LEGAL.fullmatch(name):
        return name
    kept = re.sub(r"[^\w-]+", "_", name)[: _LONGEST - 10].strip("_-")
    return f"{kept}_{sha256(name.encode())[:6]}"
