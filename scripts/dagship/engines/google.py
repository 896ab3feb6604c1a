"""Google's default credentials."""

import os
from typing import Any

from dagship import secrets
from dagship.errors import ServiceFailed, missing_extra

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


def access_token(credentials: Any) -> str:
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import Request

    try:
        if not credentials.valid:
            credentials.refresh(Request())
    except GoogleAuthError as error:
        raise ServiceFailed(f"Google refused the credentials: {error}") from None
    return secrets.remember(credentials.token)
