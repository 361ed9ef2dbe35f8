"""Read GAL files, the neighbor-list format of GeoDa, spdep and PySAL."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from tractline.errors import TractlineError, format_count
from tractline.text import decode_text


def read_gal(paths: Iterable[Path], ids: Iterable[str]) -> dict[str, list[str]]:
    """Return the neighbors of each entry. Leading zeros are restored where that gives one of `ids`."""
    known = set(ids)
    canonical_ids = {geoid.lstrip("0"): geoid for geoid in sorted(known)} | {geoid: geoid for geoid in known}
    neighbors: dict[str, list[str]] = {}
    for path in paths:
        for raw_id, others in _read_entries(path):
            if (geoid := canonical_ids.get(raw_id, raw_id)) in neighbors:
                raise TractlineError(f'it has two entries for "{raw_id}". Keep one.')
            neighbors[geoid] = [canonical_ids.get(other, other) for other in others]
    return neighbors


def _read_entries(path: Path) -> list[tuple[str, list[str]]]:
    header, _, body = decode_text(path.read_bytes()).strip().partition("\n")
    # The header is the number of entries, alone or as in "0 1720 layer POLY_ID".
    entry_count = "".join(header.split()[:2][-1:])
    if not entry_count.isdecimal():
        raise TractlineError("its first line does not give the number of entries, so it is not a GAL file.")
    tokens, entries = iter(body.split()), []
    for geoid in tokens:
        count = next(tokens, "")
        others = list(islice(tokens, min(int(count), len(body)))) if count.isdecimal() else None
        if others is None or len(others) < int(count):
            raise TractlineError(
                f'the entry for "{geoid}" is not a count followed by that many neighbors. Export the file again.'
            )
        entries.append((geoid, others))
    if len(entries) != int(entry_count):
        declared = format_count(int(entry_count), "row")
        raise TractlineError(f"its first line promises {declared}, but it has {len(entries):,}. Export it again.")
    return entries
