"""Which variables are secret, and keeping their values out of what is printed or reported."""

import base64
import os
from typing import Any
from urllib.parse import unquote

from dagship.secrets import encodings, forms, names

MASK = "*****"
# Masking a shorter value would blot out ordinary words and numbers.
_SHORTEST_WORD = 8
_SHORTEST = 6
# The values that `mask` hides.
_known: set[str] = set()


def is_secret(name: str, value: str = "") -> bool:
    """Whether an environment variable is secret, by its name or by what it holds."""
    return names.is_secret_variable(name) or bool(forms.in_value(value))


def remember(value: str) -> str:
    """Mask `value` in all output from now on, and also a password or key that is only a part of it."""
    parts = [value, *(value[start:end] for start, end in forms.in_value(value))]
    for part in parts:
        for text in (part, unquote(part), part.replace("\\n", "\n")):
            _known.update(line for line in map(str.strip, text.splitlines()) if _can_be_masked(line))
    if _can_be_masked(value):
        # A header or a Kubernetes Secret may hold the value in base64.
        _known.add(base64.b64encode(value.encode(errors="surrogateescape")).decode().rstrip("="))
    return value


def _can_be_masked(text: str) -> bool:
    if text.isalpha() or text.isdigit():
        return len(text) >= _SHORTEST_WORD
    return len(text) >= _SHORTEST


def remember_environment() -> None:
    """Remember the value of each secret variable, unless it is only the path of a file or folder."""
    forms.exported.clear()
    for name, value in os.environ.items():
        if is_secret(name, value) and not os.path.exists(value):
            remember(value)
            if _is_unmistakable(name, value):
                forms.exported.add(value)


def _is_unmistakable(name: str, value: str) -> bool:
    """Whether a file that holds this value holds the credential. A word such as `postgres` can be a coincidence.

    dbt's prefix alone does not count, since teams also hide their hosts and user names behind it.
    """
    level = names.suspicion(name.removeprefix("DBT_ENV_SECRET_"))
    is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return (
        level == names.Suspicion.CERTAIN
        and len(value) >= _SHORTEST_WORD
        and is_mixed
        and forms.is_credential(value, level)
    )


def harmless_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not is_secret(name, value)}


def mask(text: str) -> str:
    """Hide every remembered secret. Call it before the text is shortened: half a secret is not recognised."""
    suspects = [secret for secret in _known if encodings.unchanging_part(secret) in text]
    # The longest go first, because one secret may be a part of another.
    for secret in sorted(suspects, key=len, reverse=True):
        text = encodings.pattern(secret).sub(MASK, text)
    if "..." in text:
        text = _without_cut_secrets(text)
    return text


def _without_cut_secrets(text: str) -> str:
    """A database quotes the line of a failing statement, and cuts it with `...` wherever it grows too long."""
    for secret in _known:
        if secret[:_SHORTEST] in text or secret[-_SHORTEST:] in text:
            for length in range(len(secret) - 1, _SHORTEST - 1, -1):
                text = text.replace(f"{secret[:length]}...", f"{MASK}...")
                text = text.replace(f"...{secret[-length:]}", f"...{MASK}")
    return text


def mask_values(value: Any) -> Any:
    """Plain data with every text in it masked, ready to be encoded."""
    if isinstance(value, dict):
        return {mask_values(key): mask_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [mask_values(item) for item in value]
    return mask(value) if isinstance(value, str) else value
