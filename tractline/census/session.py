"""The HTTP session that is injected into the `census` package, which has no timeouts or host setting."""

from typing import Any
from urllib.parse import quote_plus, urlsplit

import requests

from tractline.census.network import HEADERS, TransientError, raise_if_key_rejected, raise_if_transient
from tractline.errors import TractlineError


class ApiStatusError(TractlineError):
    """The API answered with a status other than 200 that a retry would not change."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"the Census API answered {status}. {text}".strip())
        self.status, self.text = status, text


class CensusSession(requests.Session):
    """Sends each request to `host` with `timeouts`, and raises unless the response is a complete table."""

    def __init__(self, host: str, key: str, timeouts: tuple[float, float]) -> None:
        super().__init__()
        self._host, self._key, self._timeouts = host, key, timeouts

    def get(self, url: str | bytes, params: Any = None, **_: Any) -> requests.Response:
        path = urlsplit(str(url)).path
        if "/variables/" in path:
            # The package requests each column's type separately. Given a 404, it keeps the column as text.
            response = requests.Response()
            response.status_code = 404
            return response
        # A redirect means a bad key, and following it would give status 200.
        url = self._host + path
        response = super().get(url, params=params, headers=HEADERS, timeout=self._timeouts, allow_redirects=False)
        text = response.text.replace(self._key, "...").replace(quote_plus(self._key), "...")[:2000]
        raise_if_key_rejected(response, text, self._key)
        if text.startswith("There was an error while running your query"):
            raise TransientError("failed to run the query")
        raise_if_transient(response)
        if response.status_code != 200:
            summary = "" if text.lstrip().startswith("<") else " ".join(text.split())[:200]
            raise ApiStatusError(response.status_code, summary)
        if not _is_table(response):
            raise TransientError("sent something other than a complete table")
        return response


def _is_table(response: requests.Response) -> bool:
    try:
        header, *rows = response.json()
    except ValueError, TypeError:
        return False
    return all(isinstance(row, list) and len(row) == len(header) for row in (header, *rows))
