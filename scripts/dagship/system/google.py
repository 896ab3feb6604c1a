"""Google credentials."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dagship import secrets
from dagship.errors import BadInput, ServiceFailed, missing_extra

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def default_credentials() -> Any:
    try:
        import google.auth
    except ImportError:
        raise missing_extra("google", "Google Cloud") from None
    # Otherwise the library looks the project up, and dagship never needs it.
    os.environ.setdefault("GOOGLE_CLOUD_PROJECT", "unused")
    try:
        return google.auth.default(SCOPES)[0]
    except google.auth.exceptions.GoogleAuthError as error:
        fix = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
        raise ServiceFailed(f"no Google credentials: {str(error).partition('. ')[0]}", fix=fix) from None
    finally:
        if os.environ["GOOGLE_CLOUD_PROJECT"] == "unused":
            del os.environ["GOOGLE_CLOUD_PROJECT"]


def from_key(key: dict[str, Any] | str) -> Any:
    """Credentials from a key's content, or from the path of its file."""
    from google.auth.exceptions import GoogleAuthError
    from google.auth.identity_pool import Credentials as Federated
    from google.oauth2 import credentials, service_account

    loaders: dict[str, Any] = {
        "external_account": Federated.from_info,
        "authorized_user": credentials.Credentials.from_authorized_user_info,
    }
    try:
        info = json.loads(Path(key).read_bytes()) if isinstance(key, str) else key
        if not isinstance(info, dict):
            raise ValueError("a key is a JSON object")
        if "private_key" in info:
            info = info | {"private_key": info["private_key"].replace("\\n", "\n")}
        load = loaders.get(info.get("type", ""), service_account.Credentials.from_service_account_info)
        return load(info, scopes=SCOPES)
    except (GoogleAuthError, OSError, ValueError) as error:
        raise BadInput(
            f"cannot use the Google key: {type(error).__name__}", fix="Check the key file's path and content."
        ) from None


def from_profile(fields: Mapping[str, Any]) -> Any:
    """Credentials from a dbt profile, whose `method` is read as dbt-bigquery reads it."""
    try:
        from google.auth import impersonated_credentials
        from google.oauth2.credentials import Credentials
    except ImportError:
        raise missing_extra("google", "Google Cloud") from None
    method = fields.get("method", "oauth")
    if method == "oauth-secrets":
        keys = ("token", "refresh_token", "client_id", "client_secret", "token_uri")
        credentials = Credentials(**{key: fields.get(key) for key in keys})
    elif method.startswith("service-account"):
        credentials = from_key(fields.get("keyfile_json") or fields.get("keyfile", ""))
    else:
        credentials = default_credentials()
    if account := fields.get("impersonate_service_account"):
        return impersonated_credentials.Credentials(credentials, account, SCOPES)
    return credentials


def access_token(credentials: Any) -> str:
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import Request

    try:
        if not credentials.valid:
            credentials.refresh(Request())
    except GoogleAuthError as error:
        raise ServiceFailed(f"Google refused the credentials: {error}") from None
    return secrets.remember(credentials.token)
