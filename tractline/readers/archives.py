"""Unpack zip and gzip files, within limits on their size and nesting."""

import gzip
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from tractline.errors import TractlineError, format_examples
from tractline.paths import MAX_BYTES, validate_size
from tractline.readers.workbooks import WORKBOOK_SUFFIXES

#: The number of archives that may enclose a file.
MAX_DEPTH = 3
MAX_MEMBERS = 10_000
#: An archive is read for the first of these groups that it has. Its other files are usually documentation.
_SUFFIX_GROUPS = (
    (".shp",),
    (".csv", ".tsv", ".dat", ".zip", ".gz"),
    (".dta", ".parquet", ".geoparquet", ".gpkg", ".geojson"),
    WORKBOOK_SUFFIXES,
    (".txt", ".tab", ".psv", ".json"),
)
_DATA_SUFFIXES = tuple(suffix for group in _SUFFIX_GROUPS[:-1] for suffix in group)
_CHUNK_BYTES = 2**24


@dataclass
class Unpacker:
    """Unpacks one input file into `directory`. The limits apply to the total of all its nested archives."""

    directory: Path
    notes: list[str] = field(default_factory=list)
    _byte_count: int = 0
    _member_count: int = 0

    def iter_files(self, path: Path, parents: tuple[str, ...] = ()) -> Iterator[tuple[str | None, Path]]:
        """Yield the member name and the path of each data file in `path`; None and `path` if it is no archive."""
        suffix = path.suffix.lower()
        if suffix in (".zip", ".gz") and len(parents) >= MAX_DEPTH:
            raise TractlineError(f"its archives are nested more than {MAX_DEPTH} deep. Unpack it first.")
        members: list[Path] = []
        if suffix == ".gz":
            members = [self._unpack_gzip(path)]
        elif suffix == ".zip" or (path.is_file() and zipfile.is_zipfile(path)):
            with zipfile.ZipFile(path) as archive:
                self._count_members(archive.infolist())
                members = self._unpack_zip(archive, path.name) if suffix == ".zip" else []
        if not members:
            yield path.name if parents else None, path
        for member in members:
            yield from self.iter_files(member, (*parents, path.name))

    def _count_members(self, members: list[zipfile.ZipInfo]) -> None:
        self._member_count += len(members)
        self._byte_count += sum(member.file_size for member in members)
        validate_size("unpacked, it", self._byte_count)
        if self._member_count > MAX_MEMBERS:
            raise TractlineError(f"it holds {self._member_count:,} files, and the limit is {MAX_MEMBERS:,}.")

    def _create_directory(self) -> Path:
        directory = self.directory / f"{self._member_count}"
        directory.mkdir()
        return directory

    def _unpack_gzip(self, path: Path) -> Path:
        self._member_count += 1
        with gzip.open(path) as source:
            # Gzip stores its size only modulo 4 GiB, so the stream is measured before it is written.
            while chunk := source.read(_CHUNK_BYTES):
                self._byte_count += len(chunk)
                if self._byte_count > MAX_BYTES:
                    raise TractlineError(f"unpacked, it exceeds the limit of {MAX_BYTES / 1e9:.0f} GB.")
            source.seek(0)
            target = self._create_directory() / path.stem
            with target.open("wb") as file:
                shutil.copyfileobj(source, file)
        return target

    def _unpack_zip(self, archive: zipfile.ZipFile, archive_name: str) -> list[Path]:
        """Extract the data files, and return their paths. Hidden files and metadata tables are skipped."""
        visible = sorted(name for name in archive.namelist() if not PurePosixPath(name).name.startswith("."))
        names = [name for name in visible if "metadata" not in PurePosixPath(name).name.lower()]
        groups = ([name for name in names if name.lower().endswith(suffixes)] for suffixes in _SUFFIX_GROUPS)
        if not (selected := next(filter(None, groups), [])):
            return []
        if any(member.flag_bits & 1 for member in archive.infolist()):
            raise TractlineError("it has a password. Unpack it first.")
        if skipped := [name for name in names if name.lower().endswith(_DATA_SUFFIXES) and name not in selected]:
            self.notes.append(f"Read {format_examples(selected)} from {archive_name}, not {format_examples(skipped)}.")
        directory = self._create_directory()
        if selected[0].lower().endswith(".shp"):
            archive.extractall(directory, visible)
        return [Path(archive.extract(name, directory)) for name in selected]
