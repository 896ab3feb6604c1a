"""A job's credentials, from the variables that the templates set."""

import io
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dagship import secrets

AUDIENCE = "dagship"
_CREDENTIALS = "GOOGLE_APPLICATION_CREDENTIALS"


def federation(source: dict[str, Any]) -> dict[str, Any] | None:
    """Google's credential file for a keyless login. It holds no secret unless `source` does."""
    provider = os.environ.get("DAGSHIP_GOOGLE_PROVIDER")
    if not provider:
        return None
    credentials: dict[str, Any] = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/" + provider[provider.find("projects/") :],
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "credential_source": source,
    }
    if account := os.environ.get("DAGSHIP_GOOGLE_SERVICE_ACCOUNT"):
        url = f"https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{account}:generateAccessToken"
        credentials["service_account_impersonation_url"] = url
    return credentials


def unpack_variables() -> None:
    """GitHub can hand a reusable workflow only secrets that it names, so one secret holds all the others."""
    from dotenv import dotenv_values

    lines = io.StringIO(os.environ.pop("DAGSHIP_VARIABLES"))
    for name, value in dotenv_values(stream=lines, interpolate=False).items():
        os.environ[name] = secrets.remember(value or "")


@contextmanager
def signed_in() -> Iterator[None]:
    """Sets Google's default credentials, for dagship and the engines alike, in files outside the checkout."""
    env = os.environ
    if env.get(_CREDENTIALS) or not (env.get("DAGSHIP_GOOGLE_KEY") or env.get("DAGSHIP_GOOGLE_PROVIDER")):
        yield
        return
    with tempfile.TemporaryDirectory() as scratch:
        if key := env.get("DAGSHIP_GOOGLE_KEY") or _keyless(Path(scratch)):
            (Path(scratch) / "google.json").write_text(key)
            env[_CREDENTIALS] = str(Path(scratch) / "google.json")
        try:
            yield
        finally:
            env.pop(_CREDENTIALS, None)


def _keyless(scratch: Path) -> str | None:
    env = os.environ
    if token := env.get("DAGSHIP_ID_TOKEN"):
        (scratch / "token").write_text(token)
        return json.dumps(federation({"file": str(scratch / "token")}))
    if url := env.get("ACTIONS_ID_TOKEN_REQUEST_URL"):
        # GitHub's tokens last five minutes, so Google's library is told where to fetch a new one.
        headers = {"Authorization": f"Bearer {env.get('ACTIONS_ID_TOKEN_REQUEST_TOKEN')}"}
        source = {
            "url": f"{url}&audience={AUDIENCE}",
            "headers": headers,
            "format": {"type": "json", "subject_token_field_name": "value"},
        }
        return json.dumps(federation(source))
    return None
