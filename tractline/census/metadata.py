"""Fetch the Bureau's labels for a vintage's variables."""

import json
from pathlib import Path
from typing import NamedTuple

from tractline.census.codes import API_PATHS, get_table_kind
from tractline.census.downloads import API_HINT, Downloader, InvalidFileError, NotFoundError, download_file
from tractline.disk import write_atomically
from tractline.errors import TractlineError
from tractline.hashing import hash_json


class VariableLabel(NamedTuple):
    """A variable's label, and the title (`concept`) of its table."""

    label: str
    concept: str


def fetch_labels(downloads: Downloader, kind: str, vintage: int) -> dict[str, VariableLabel]:
    """Return the label of each code in the tables of `kind`.

    Labels are often optional, so a batch waits through the retries of an outage only once. After a failure,
    `downloads` sends no more requests for labels. The other downloaders of its batch send one attempt with short
    timeouts and no log line, so that those which require labels get them as soon as the host has recovered.
    """
    address = f"/data/{vintage}/acs/acs5{API_PATHS[kind]}/variables.json"
    marker = downloads.cache.directory / f"{hash_json(downloads.batch_id)}.outage"

    def download_labels(path: Path) -> str:
        if downloads.label_error:
            raise TractlineError(downloads.label_error)
        policy = downloads.retry_policy
        if marker.exists():
            policy = policy.apply_limits(connect_timeout_s=2, read_timeout_s=10, attempts=1)
        try:
            url = downloads.api_host + address
            sha256 = download_file(url, path, _convert_labels, policy, API_HINT, downloads.api_key or "")
        except NotFoundError:
            raise
        except TractlineError as error:
            downloads.label_error = str(error)
            if downloads.batch_id:
                write_atomically(marker, b"")
            raise
        marker.unlink(missing_ok=True)
        return sha256

    entries = json.loads(downloads.fetch_cached(downloads.api_host, address, download_labels).read_bytes())
    return {code: VariableLabel(*entry) for code, entry in entries.items()}


def _convert_labels(raw: Path, path: Path) -> None:
    try:
        entries = sorted(json.loads(raw.read_bytes())["variables"].items())
        estimates = {name[:-1]: entry for name, entry in entries if name.endswith("E") and get_table_kind(name[:-1])}
        labels = {code: [entry["label"], entry.get("concept", "")] for code, entry in estimates.items()}
    except ValueError, KeyError, TypeError, AttributeError:
        raise InvalidFileError("list of variables") from None
    path.write_text(json.dumps(labels))
