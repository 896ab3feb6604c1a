"""HTTP with timeouts, backoff, and failures as dagship's errors."""

import os
from collections.abc import Callable, Container
from typing import Any, TypeVar

import httpx
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)

from dagship import __version__
from dagship.errors import ServiceFailed

T = TypeVar("T")
_ATTEMPTS = 6
_LONGEST_WAIT_SECONDS = 60
# A gateway gives these when it has no answer from the server behind it. Those from 520 on are Cloudflare's.
_GATEWAY_STATUSES = (502, 503, 504, 520, 521, 522, 523, 524)
_RETRYABLE_STATUSES = (408, 429, 500, *_GATEWAY_STATUSES)


class Transient(ServiceFailed):
    """A failure that may pass. The server may or may not have done what was asked."""

    retry_after = 0.0


class Unanswered(Transient):
    """The server itself gave no answer, so it may still be at work on the request."""


def retrying(action: Callable[[], T], first_wait: float = 0.25) -> T:
    """Call `action` again while it raises `Transient`, with waits that grow and that honour `Retry-After`."""
    backoff = wait_exponential(first_wait, _LONGEST_WAIT_SECONDS) + wait_random(0, first_wait)

    def wait(state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        return max(backoff(state), getattr(error, "retry_after", 0))

    return Retrying(
        retry=retry_if_exception_type(Transient), stop=stop_after_attempt(_ATTEMPTS), wait=wait, reraise=True
    )(action)


class Service:
    def __init__(self, name: str, timeout: float = 60, **options: Any) -> None:
        self.name = name
        seconds = float(os.environ.get("DAGSHIP_HTTP_TIMEOUT") or timeout)
        self.client = httpx.Client(timeout=httpx.Timeout(seconds, connect=min(seconds, 10)), **options)
        self.client.headers["User-Agent"] = f"dagship/{__version__}"

    def once(self, method: str, url: str, *, also: Container[int] = (), **options: Any) -> httpx.Response:
        """One attempt. Any status but 2xx and those in `also` is a failure."""
        try:
            reply = self.client.request(method, url, **options)
        except (httpx.UnsupportedProtocol, httpx.InvalidURL, httpx.LocalProtocolError, UnicodeEncodeError) as error:
            raise ServiceFailed(
                f"cannot call {self.name}: {type(error).__name__}", fix="Check its address and token."
            ) from None
        except httpx.HTTPError as error:
            message = f"{self.name} did not answer at {httpx.URL(url).netloc.decode()}: {error or type(error).__name__}"
            fix = "Check its address, then run this again."
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                # Without a connection, the server cannot have got the request.
                raise Transient(message, fix=fix) from None
            raise Unanswered(message, fix=fix) from None
        if reply.is_success or reply.status_code in also:
            return reply
        raise self.failure(reply)

    def call(self, method: str, url: str, *, also: Container[int] = (), **options: Any) -> httpx.Response:
        """As `once`, with retries. Use it only for requests that are safe to repeat."""
        return retrying(lambda: self.once(method, url, also=also, **options))

    def failure(self, reply: httpx.Response) -> ServiceFailed:
        message = f"{self.name} answered {reply.status_code} to {reply.request.method} {reply.url.path}"
        if reason := _reason(reply):
            message += f": {reason}"
        if reply.status_code in (401, 403):
            return ServiceFailed(message, fix="Check the credentials and what they may do.")
        if reply.status_code not in _RETRYABLE_STATUSES:
            return ServiceFailed(message)
        # A 500 that is no JSON may be the error page of a proxy, and not the answer of the API.
        is_error_page = reply.status_code == 500 and "json" not in reply.headers.get("Content-Type", "")
        kind = Unanswered if reply.status_code in _GATEWAY_STATUSES or is_error_page else Transient
        error = kind(message, fix="Run this again.")
        seconds = reply.headers.get("Retry-After", "")
        if seconds.isdigit():
            error.retry_after = min(float(seconds), _LONGEST_WAIT_SECONDS)
        return error

    def json(self, reply: httpx.Response) -> Any:
        try:
            return reply.json()
        except ValueError:
            raise ServiceFailed(
                f"{self.name} did not answer {reply.url.path} with JSON", fix="Check its address."
            ) from None


def _reason(reply: httpx.Response) -> str:
    """The server's own words for a failure. An HTML page gives none."""
    try:
        body = reply.json()
    except ValueError:
        if "<" in reply.text:
            return ""
        return " ".join(reply.text.split())[:300]
    return str(_message_in(body))[:500]


def _message_in(body: Any) -> Any:
    """The message of a JSON error, wherever the API puts it. A body without one is returned whole."""
    if not isinstance(body, dict):
        return body
    nested = [body[key] for key in ("data", "error") if isinstance(body.get(key), dict)]
    for part in (*nested[:1], body):
        for key in ("message", "detail", "title"):
            if part.get(key):
                return part[key]
    return body
