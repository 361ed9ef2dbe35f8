"""Expand the file patterns of a project file, and hash the files that they match."""

import glob
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from tractline.errors import TractlineError, prefix_errors, suggest_name
from tractline.hashing import hash_file

#: The maximum size of a download or of an unpacked archive.
MAX_BYTES = 4 * 10**9

_SHAPEFILE_SUFFIXES = (".shp", ".shx", ".dbf", ".prj", ".cpg")


def _expand_pattern(pattern: str, vintage: int | None) -> str:
    # Unlike Path.expanduser, this does not raise for a name such as "~draft.csv".
    return os.path.expanduser(pattern.replace("{vintage}", str(vintage or "[0-9]" * 4)))  # noqa: PTH111


def find_matching_files(directory: Path, pattern: str, vintage: int | None) -> list[Path]:
    """Return the paths that a name or a glob matches. "{vintage}" stands for `vintage`, or for any year if None."""
    pattern = _expand_pattern(pattern, vintage)
    if (directory / pattern).exists():
        return [directory / pattern]
    return [directory / name for name in sorted(glob.glob(pattern, root_dir=directory, recursive=True))]  # noqa: PTH207


def require_files(directory: Path, patterns: Iterable[str], vintage: int) -> list[Path]:
    """Return the distinct paths that `patterns` match. Raise if a pattern matches nothing."""
    paths: list[Path] = []
    for pattern in patterns:
        if not (matches := find_matching_files(directory, pattern, vintage)):
            missing = directory / _expand_pattern(pattern, vintage)
            siblings = [path.name for path in missing.parent.glob("[!.]*.*") if path.suffix != ".toml"]
            same_format = [name for name in siblings if name.endswith(missing.suffix)]
            hint = suggest_name(missing.name, siblings, max_choices=0) or suggest_name(missing.name, same_format)
            candidates = (parent / missing.name for parent in (directory, *directory.glob("*/")))
            if moved := next(filter(Path.is_file, candidates), None):
                hint = f' Did you mean "{format_path(directory, moved)}"?'
            raise TractlineError(f'no file matches "{format_path(directory, missing)}".{hint}')
        paths += matches
    return list(dict.fromkeys(paths))


def read_files[T](directory: Path, pattern: str, vintage: int, read_file: Callable[[Path], T]) -> list[T]:
    """Return `read_file(path)` for each path that `pattern` matches. Errors are prefixed with the path."""
    results = []
    for path in require_files(directory, [pattern], vintage):
        with prefix_errors(format_path(directory, path)):
            results.append(read_file(path))
    return results


def hash_files(directory: Path, patterns: Iterable[str] | str, vintage: int) -> dict[str, str]:
    """Return the SHA-256 hash of every file behind `patterns`, keyed by its path relative to `directory`."""
    paths = list_input_files(directory, [patterns] if isinstance(patterns, str) else patterns, vintage)
    return {format_path(directory, path): hash_file(path) for path in paths}


def matches_pattern(directory: Path, pattern: str, path: Path) -> bool:
    """Return whether a file at `path` is, or once written would be, an input of `pattern` in any vintage.

    Links are followed on both sides. A matched directory includes its contents, and a shapefile its sidecar files.
    """
    if path.exists() and any(map(path.samefile, filter(Path.exists, list_input_files(directory, [pattern], None)))):
        return True
    resolved = (directory / _expand_pattern(pattern, None)).resolve()
    # The existing prefix is literal, even if it contains glob characters.
    prefix = next(filter(Path.exists, (resolved, *resolved.parents)))
    absolute_pattern = glob.escape(str(prefix)) / resolved.relative_to(prefix)
    if path.suffix.lower() in _SHAPEFILE_SUFFIXES and path.with_suffix(".shp").resolve().full_match(absolute_pattern):
        return True
    return any(candidate.full_match(absolute_pattern) for candidate in (path.resolve(), *path.resolve().parents))


def validate_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise TractlineError(f"{name} holds {size / 1e9:,.1f} GB, and the limit is {MAX_BYTES / 1e9:.0f} GB.")


def format_path(directory: Path, path: Path) -> str:
    """Return `path` in POSIX form, relative to `directory` if it is inside it."""
    return (path.relative_to(directory) if path.is_relative_to(directory) else path).as_posix()


def list_input_files(directory: Path, patterns: Iterable[str], vintage: int | None) -> list[Path]:
    """Return the matches of `patterns`, with a directory expanded to its files and a shapefile to its components."""
    files: list[Path] = []
    for path in (path for pattern in patterns for path in find_matching_files(directory, pattern, vintage)):
        if path.is_dir():
            files += sorted(filter(Path.is_file, path.rglob("*")))
        elif path.suffix.lower() == ".shp":
            siblings = path.parent.glob(f"{glob.escape(path.stem)}.???")
            files += sorted(sibling for sibling in siblings if sibling.suffix.lower() in _SHAPEFILE_SUFFIXES)
        else:
            files.append(path)
    return files
