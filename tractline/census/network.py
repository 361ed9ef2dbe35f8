"""HTTP requests with timeouts and backoff, whose errors and logs never contain the API key."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import requests
import tenacity

from tractline.errors import TractlineError, format_count

log = logging.getLogger(__name__)

#: The file host may answer 403 to the default User-Agent of `requests`.
HEADERS = {"User-Agent": f"Tractline/{version('tractline')}"}
KEY_HINT = (
    "Get a key from https://api.census.gov/data/key_signup.html and set CENSUS_API_KEY, in the environment or in a "
    "file named .env in the project directory."
)
CONCURRENT_REQUESTS = 4
_MAX_BACKOFF_S = 120.0


class TransientError(Exception):
    """A retryable failure. Its text is written by Tractline, so it never contains the key."""

    def __init__(self, problem: str, retry_after: float = 0.0) -> None:
        super().__init__(problem)
        self.retry_after = retry_after


@dataclass(frozen=True)
class RetryPolicy:
    """The timeouts of a request in seconds, its number of attempts, and the first backoff delay, which then doubles."""

    connect_timeout_s: float = 15.0
    read_timeout_s: float = 120.0
    attempts: int = 5
    initial_backoff_s: float = 0.5

    @property
    def timeouts(self) -> tuple[float, float]:
        return self.connect_timeout_s, self.read_timeout_s

    def apply_limits(self, **limits: Any) -> RetryPolicy:
        """Return this policy with each field that `limits` names reduced to at most that value."""
        return replace(self, **{name: min(getattr(self, name), limit) for name, limit in limits.items()})

    def call_with_retries[T](self, request: Callable[[], T], source: str, hint: str) -> T:
        """Return the result of `request`, retrying transient failures. The final error names `source` and `hint`."""
        backoff = tenacity.wait_exponential(self.initial_backoff_s) + tenacity.wait_random(0, self.initial_backoff_s)

        def compute_delay(state: tenacity.RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            assert isinstance(error, TransientError)
            seconds = min(max(backoff(state), error.retry_after), _MAX_BACKOFF_S)
            if state.attempt_number < self.attempts:
                log.info("%s %s; retrying in %.0f s", source, error, seconds)
            return seconds

        retry, stop = tenacity.retry_if_exception_type(TransientError), tenacity.stop_after_attempt(self.attempts)
        try:
            return tenacity.Retrying(retry=retry, stop=stop, wait=compute_delay, reraise=True)(_send_request, request)
        except TransientError as error:
            raise TractlineError(f"{source} {error}, {format_count(self.attempts, 'time')} in a row. {hint}") from None


def _send_request[T](request: Callable[[], T]) -> T:
    """Call `request`. Errors of `requests` quote the URL with its key, so they are replaced, and not chained."""
    try:
        return request()
    except requests.exceptions.SSLError:
        problem = "could not be reached over a verified connection"
    except requests.Timeout:
        problem = "timed out"
    except requests.exceptions.ChunkedEncodingError:
        problem = "sent a truncated response"
    except requests.RequestException:
        problem = "could not be reached, or dropped the connection"
    raise TransientError(problem)


def raise_if_transient(response: requests.Response) -> None:
    """Raise TransientError for a retryable status. The Bureau's firewall sends 403 intermittently."""
    if response.status_code in (403, 408, 429) or response.status_code >= 500:
        delay = response.headers.get("Retry-After", "")
        raise TransientError(f"answered {response.status_code}", float(delay) if delay.isdigit() else 0.0)


def raise_if_key_rejected(response: requests.Response, text: str, key: str) -> None:
    """Raise if `response`, whose body starts with `text`, is the API's key error page or a redirect to it."""
    is_redirect = "X-DataWebAPI-KeyError" in response.headers or "_key.html" in response.headers.get("Location", "")
    if is_redirect or re.search("<title>(Missing|Invalid) Key</title>", text):
        problem = "rejected the key: check it, and activate it from the Bureau's email" if key else "needs a key"
        raise TractlineError(f"the Census API {problem}. {KEY_HINT}")


def _redact_key(record: logging.LogRecord) -> bool:
    record.msg, record.args = re.sub(r"\bkey=[^&\s\"')]+", "key=...", record.getMessage()), ()
    return True


# urllib3 logs each URL at debug level, and again when a response's headers are malformed.
for _name in ("urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_name).addFilter(_redact_key)
