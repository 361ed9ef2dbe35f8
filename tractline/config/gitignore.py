"""Keep a project's API key and generated files out of Git."""

from pathlib import Path

_PATTERNS = (b".env", b".tractline/", b"warehouse.duckdb", b"saved/")


def update_gitignore(directory: Path) -> None:
    """Append the missing patterns to the `.gitignore` in `directory`. A complete file is not opened for writing."""
    path = directory / ".gitignore"
    content = path.read_bytes() if path.exists() else b""
    lines = {line.rstrip() for line in content.splitlines()}
    if missing := [pattern for pattern in _PATTERNS if pattern not in lines]:
        with path.open("ab") as file:
            if content and not content.endswith(b"\n"):
                file.write(b"\n")
            file.writelines(pattern + b"\n" for pattern in missing)
