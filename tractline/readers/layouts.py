"""Convert the layouts of ACS downloads to one row per geography, with the column names of the API."""

import re
from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from tractline.census.codes import strip_code_suffix
from tractline.census.names import find_county
from tractline.census.states import find_state

#: Returns a state's full county names, keyed by code.
Counties = Callable[[str], Mapping[str, str]]

_SCREEN_HEADERS = ("Label (Grouping)", "Label")
#: The identifier columns of data.census.gov, American FactFinder and NHGIS, and their cells in a second header row.
_ID_LABELS = {
    "geo_id": ("Geography", "id"),
    "geo.id": ("Id",),
    "geo.id2": ("Id2",),
    "gisjoin": ("GIS Join Match Code",),
}
_AREA_NAME = re.compile(r"(?:Block Group (\d)[,;] )?(?:Census Tract (\d+)(?:\.(\d\d))?[,;] )?([^,;]+)[,;] ([^,;]+)")


def parse_filename_vintage(name: str) -> int | None:
    """Return the vintage in a file `name` from data.census.gov, the summary files or Census Reporter."""
    match = re.search(r"(?i)ACS(?:DT|DP|ST)[15]Y(\d{4})|acs(\d{4})_[15]yr", name)
    return int(match[1] or match[2]) if match else None


def normalize_column_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Rename Census Reporter's `B03002001, Error` and the summary files' `B03002_M001` to `B03002_001M`, and so on.

    Annotation columns are dropped, since they repeat what the cells say.
    """

    def normalize_name(name: str) -> str:
        if match := re.fullmatch(r"([BC]\d{5}[A-I]?(?:PR)?)(?:(\d{3})(, Error|e)?|_([EM])(\d{3}))", name):
            return f"{match[1]}_{match[2] or match[5]}{match[4] or ('M' if match[3] else 'E')}"
        return name

    annotations = [name for name in frame.columns if name.endswith("A") and strip_code_suffix(name[:-1])]
    return frame.drop(columns=annotations).rename(columns=normalize_name)


def split_labels(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return `frame` with normalized column names and without a second header row, and the label of each column."""
    first = [str(cell).strip() for cell in frame.iloc[0]] if len(frame) else []
    # Social Explorer puts the labels above the names.
    if "Geo_FIPS" in first and "Geo_FIPS" not in frame:
        return frame.iloc[1:].set_axis(first, axis=1), dict(zip(first, frame.columns, strict=True))
    frame = normalize_column_names(frame)
    cells = {name: str(cell).strip() for name, cell in frame.iloc[0].items()} if first else {}
    if any(re.fullmatch(r"(\w{5,7}US)?\d{5,}", cell) for cell in cells.values()):
        return frame, {}
    labels = {name: cell for name, cell in cells.items() if strip_code_suffix(name)}
    id_labels = [cell for name, cell in cells.items() if cell in _ID_LABELS.get(name.lower(), ())]
    if "GIS Join Match Code" in id_labels:
        return frame.iloc[1:], cells
    if id_labels or "Geography" in first[:1] or any("!!" in label for label in labels.values()):
        return frame.iloc[1:], labels
    return frame, {}


def is_screen_header(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and cells[0] in _SCREEN_HEADERS and "!!" in cells[1]


def transpose_screen_table(frame: pd.DataFrame, counties: Counties) -> pd.DataFrame:
    """Transpose the on-screen layout of data.census.gov, which has geographies as columns and indented lines."""
    lines = _build_line_names(frame.iloc[:, 0].tolist())
    rows: dict[str, dict[str, object]] = {}
    for header in frame.columns[1:]:
        geography, *group, kind = header.split("!!")
        if kind.startswith("Percent"):
            group.append("percent")
        suffix = "".join(f", {part}" for part in group) + ("_moe" if kind.endswith("Margin of Error") else "")
        cells = zip(lines, frame[header], strict=True)
        rows.setdefault(geography, {}).update({line + suffix: cell for line, cell in cells if cell.strip()})
    table = pd.DataFrame(rows.values(), dtype=object)
    table.insert(0, "NAME", list(rows))
    table.insert(0, "GEOID", [_parse_geoid(geography, counties) for geography in rows])
    return table


def _build_line_names(labels: list[str]) -> list[str]:
    """Return a unique name for each indented label, prefixed with as many parent labels as that takes."""
    paths: list[list[str]] = []
    parents: dict[int, str] = {}
    for label in labels:
        depth = len(label) - len(label.lstrip())
        parents = {level: name for level, name in parents.items() if level < depth} | {depth: label.strip().rstrip(":")}
        paths.append(list(parents.values()))

    def find_unique_suffix(path: list[str]) -> str:
        unique = (n for n in range(1, len(path)) if sum(other[-n:] == path[-n:] for other in paths) == 1)
        return ": ".join(path[-next(unique, len(path)) :])

    names = [find_unique_suffix(path) for path in paths]
    return [name if name not in names[:row] else f"{name} (row {row + 1})" for row, name in enumerate(names)]


def _parse_geoid(name: str, counties: Counties) -> str:
    """Return the GEOID for the `name` of a county, tract or block group, or else `name` itself."""
    match = _AREA_NAME.fullmatch(name)
    state = find_state(match[5]) if match else None
    if not (match and state) or not (match[2] or match[4] in counties(state).values()):
        return name
    tract = f"{int(match[2]):04d}{match[3] or '00'}" if match[2] else ""
    return find_county(match[4], counties(state)) + tract + (match[1] or "")
