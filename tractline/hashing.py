"""Stable hashes of values and files."""

import hashlib
import json
from pathlib import Path


def hash_json(value: object) -> str:
    """Return a short hash of a JSON-serializable `value`. The order of a mapping's keys does not affect it."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
