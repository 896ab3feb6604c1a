"""Which values are secret, and keeping them out of what is printed."""

import os
import re

_SECRET_NAME = re.compile(
    r"secret|passw(or)?d|passphrase|credential|(private|api|access|account)_?key|keyfile_json"
    r"|auth_config|webhook|(^|_)(token|pass|pat|jwt|dsn)$|._key$|(^|_)token_(?!ur[il]|endpoint|type)",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"PRIVATE KEY-----|://[^/\s:@]*:[^/\s@]+@")
# Masking a shorter value would blot out ordinary words and numbers.
_SHORTEST = 8
_known: set[str] = set()


def is_secret(name: str, value: str = "") -> bool:
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))


def is_typed_out(key: str, value: str) -> bool:
    """Whether a config value is itself a secret, and not a reference to one."""
    names_a_column_or_file = re.search(
        r"(unique|primary|partition|sort|dist)_key$|_(path|file|id)$", key, re.IGNORECASE
    )
    return (
        bool(value)
        and "{" not in value[:200].replace('{"', "")
        and not names_a_column_or_file
        and is_secret(key, value)
    )


def remember(value: str) -> str:
    """Mask `value` in all output from now on."""
    _known.update(line for line in map(str.strip, value.splitlines()) if len(line) >= _SHORTEST)
    return value


def remember_environment() -> None:
    for name, value in os.environ.items():
        if is_secret(name, value) and not os.path.exists(value):
            remember(value)


def harmless_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not is_secret(name, value)}


def mask(text: str) -> str:
    for value in sorted((value for value in _known if value in text), key=len, reverse=True):
        text = text.replace(value, "*****")
    return text
