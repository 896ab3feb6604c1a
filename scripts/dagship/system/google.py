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
    """From a key's content, or its file."""
    from google.auth.exceptions import GoogleAuthError
    from google.auth.identity_pool import Credentials as Federated
    from google.oauth2 import credentials, service_account

    kinds: dict[str, Any] = {
        "external_account": Federated.from_info,
        "authorized_user": credentials.Credentials.from_authorized_user_info,
    }
    try:
        info = json.loads(Path(key).read_bytes()) if isinstance(key, str) else key
        info |= {"private_key": info["private_key"].replace("\\n", "\n")} if "private_key" in info else {}
        return kinds.get(info.get("type", ""), service_account.Credentials.from_service_account_info)(
            info, scopes=SCOPES
        )
    except (GoogleAuthError, OSError, ValueError) as error:
        raise BadInput(
            f"cannot use the Google key: {type(error).__name__}", fix="Check the key file's path and content."
        ) from None


def from_profile(fields: Mapping[str, Any]) -> Any:
    """As dbt-bigquery reads `method`."""
    try:
        from google.auth import impersonated_credentials
        from google.oauth2.credentials import Credentials
    except ImportError:
        raise missing_extra("google", "Google Cloud") from None
    method = fields.get("method", "oauth")
    if method == "oauth-secrets":
        found = Credentials(
            **{key: fields.get(key) for key in ("token", "refresh_token", "client_id", "client_secret", "token_uri")}
        )
    elif method.startswith("service-account"):
        found = from_key(fields.get("keyfile_json") or fields.get("keyfile", ""))
    else:
        found = default_credentials()
    account = fields.get("impersonate_service_account")
    return impersonated_credentials.Credentials(found, account, SCOPES) if account else found


def access_token(credentials: Any) -> str:
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import Request

    try:
        if not credentials.valid:
            credentials.refresh(Request())
    except GoogleAuthError as error:
        raise ServiceFailed(f"Google refused the credentials: {error}") from None
    return secrets.remember(credentials.token)
