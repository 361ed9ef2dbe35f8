"""Find the identifier column of a table, and normalize its values."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pandas as pd

from tractline.census.geoids import GEOID_PARTS, SUBCOUNTY_GEOID, normalize_codes
from tractline.census.states import STATE_NAMES
from tractline.config.files import list_id_columns
from tractline.config.variables import find_column
from tractline.errors import TractlineError, format_examples, suggest_name
from tractline.readers.geoid_parts import (
    GeoidParts,
    assign_geoid_parts,
    build_geoid_candidates,
    find_geoid_parts,
    get_part_role,
    parse_tract_numbers,
    read_codes,
)

_CENSUS_COLUMNS = (
    *("GEOID", "GEO_ID", "GEOID20", "GEOID10", "GEOID00", "GEOIDFQ", "AFFGEOID", "GEO.id", "GEO.id2"),
    *("FIPS", "Geo_FIPS", "TractFIPS", "GISJOIN"),
)
#: Columns that may hold a whole GEOID, or only a part of one.
_LEVEL_COLUMNS = ("block group", "tract")
#: Columns that identify the rows only if no column identifies smaller areas. PLACES has a county's in `LocationID`.
_COUNTY_COLUMNS = ("CountyFIPS", "LocationID")
#: NHGIS appends a digit to the state and county codes, which is 0 except in historical areas.
_GISJOIN = r"^G(\d\d)0(\d{3})0(\d{6,7}|\d{4}|)$"
_STATE_CODES = (*STATE_NAMES, "60", "66", "69", "78")
_SAMPLE_ROWS = 300


class Identifiers(NamedTuple):
    ids: pd.Series
    are_geoids: bool
    #: The source columns that are redundant with `ids`.
    id_columns: list[str]
    #: The source column, if there is only one.
    column: str | None = None
    #: If `ids` are incomplete or ambiguous: the trailing digits of each GEOID, under each possible reading.
    suffix_candidates: Sequence[pd.Series] = ()


def require_column(frame: pd.DataFrame, name: str, key: str, *, list_columns: bool = True) -> str:
    """Return the column that matches `name`, the value of the project file's `key`. Raise if there is none."""
    if not (column := find_column(name, frame.columns)):
        hint = suggest_name(name, frame.columns) if list_columns else suggest_name(name, frame.columns, max_choices=0)
        raise TractlineError(f'it has no column "{name}". Name the right one in {key}.{hint}')
    return column


def has_identifier(columns: Collection[str], id_name: str | list[str] | None) -> bool:
    if _find_first_column(columns, *list_id_columns(id_name), *_CENSUS_COLUMNS, *_LEVEL_COLUMNS, *_COUNTY_COLUMNS):
        return True
    return len(set(map(get_part_role, columns)) - {None}) > 1


def is_geoid_column(column: str) -> bool:
    """Return whether `column` is the name of a GEOID or of one of its parts."""
    known = {name.lower() for names in (_CENSUS_COLUMNS, _COUNTY_COLUMNS, *GEOID_PARTS) for name in names}
    return re.sub(r"[012]0$", "", column.lower()) in known or bool(get_part_role(column))


def read_identifiers(frame: pd.DataFrame, id_name: str | list[str] | None, *, are_geoids: bool) -> Identifiers:
    """Return each row's identifier as text: from `id_name` if `frame` has it, else its GEOIDs, else its tract numbers.

    With `are_geoids`, the values are normalized as GEOIDs whatever they look like.
    """
    names, parts = list_id_columns(id_name), find_geoid_parts(frame)
    columns = [column for name in names if (column := find_column(name, frame.columns))]
    if len(columns) == len(names) > 1:
        return _read_parts(frame, assign_geoid_parts(frame, columns))
    if len(columns) == len(names) == 1:
        is_part = parts.tract and columns[0] in (parts.tract, parts.block_group)
        if is_part and (combined := _read_parts(frame, parts)).are_geoids:
            return combined
        return _read_column(frame[columns[0]], are_geoids=are_geoids)
    if identifiers := _find_geoids(frame, parts):
        return identifiers
    if parts.tract:
        return _read_parts(frame, parts)
    for name in names:
        require_column(frame, name, "id")
    hint = f'Name the column that identifies its rows, as in id = "{_suggest_id_column(frame)}".'
    raise TractlineError(f"it has no GEOID column. {hint} It has {format_examples(frame.columns, 12)}.")


def validate_unique_ids(ids: pd.Series | pd.Index) -> None:
    if len(duplicates := ids[ids.duplicated()].dropna().unique()):
        raise TractlineError(
            f"more than one row has the identifier {format_examples(duplicates)}. Keep one row for each; or name a "
            "unique column in id, or the column of their years in vintage_column; or give its entry of files a "
            "where, or names_from and values_from."
        )


def _find_first_column(columns: Collection[str], *names: str) -> str | None:
    return next((column for name in names if (column := find_column(name, columns))), None)


def _find_geoids(frame: pd.DataFrame, parts: GeoidParts) -> Identifiers | None:
    """Return the GEOIDs of a column with a known name, else of the parts, else of a column found by its values.

    A later source replaces an earlier one if it subdivides it and the earlier one is not a key of the table.
    """
    level_columns = filter(None, (find_column(name, frame.columns) for name in _LEVEL_COLUMNS))
    named = _find_first_column(frame.columns, *_CENSUS_COLUMNS, *(c for c in level_columns if _has_geoids(frame[c])))
    best = _read_column(frame[named], are_geoids=False) if named else None
    if best and best.ids.dropna().is_unique:
        return best
    candidates = [_read_parts(frame, parts)] if parts.county else []
    if named and parts.block_group:
        candidates.append(_read_parts(frame, GeoidParts(tract=named, block_group=parts.block_group)))
    if county_column := _find_first_column(frame.columns, *_COUNTY_COLUMNS):
        candidates.append(_read_column(frame[county_column], are_geoids="Measure" in frame))
    by_value = [_read_column(column, are_geoids=True) for _, column in frame.items() if _has_geoids(column)]
    for candidate in (*candidates, *by_value):
        if candidate.are_geoids and (not (best and best.are_geoids) or _is_subdivision(candidate.ids, best.ids)):
            best = candidate
    if best and any(best is candidate for candidate in by_value):
        for other in by_value:
            if not (other.ids.equals(best.ids) or _is_subdivision(best.ids, other.ids)):
                message = f"{best.column} and {other.column} both hold GEOIDs."
                raise TractlineError(f'{message} Name the one that identifies its rows, as in id = "{best.column}".')
    return best


def _is_subdivision(ids: pd.Series, parent_ids: pd.Series) -> bool:
    """Return whether most `ids` are longer than their `parent_ids` and start with them."""
    pairs = list(pd.DataFrame({"id": ids, "parent": parent_ids}).dropna().head(_SAMPLE_ROWS).itertuples(index=False))
    return sum(child != parent and child.startswith(parent) for child, parent in pairs) > len(pairs) / 2


def _read_parts(frame: pd.DataFrame, parts: GeoidParts) -> Identifiers:
    parts = parts if parts.tract else parts._replace(block_group=None)
    candidates, columns = build_geoid_candidates(frame, parts), list(filter(None, parts))
    if candidates[0].str.len().max() in (5, 11, 12):
        return Identifiers(candidates[0], True, columns, None, candidates if len(candidates) > 1 else ())
    if parts.tract and not (parts.county or parts.block_group):
        return Identifiers(read_codes(frame[parts.tract]), False, [], parts.tract, candidates)
    return Identifiers(candidates[0], False, [], None, candidates if parts.tract else ())


def _read_column(column: pd.Series, *, are_geoids: bool) -> Identifiers:
    name, ids = str(column.name), read_codes(column)
    is_known = bool(find_column(name, (*_CENSUS_COLUMNS, _COUNTY_COLUMNS[0])))
    id_columns = [name] if is_known and name.upper() != "GISJOIN" else []
    has_geoids = _has_geoids(column) or ids.str.fullmatch(_GISJOIN).mean() > 0.5
    # Row numbers must not be taken for tract numbers, so those need a name such as tract, a suffix or six digits.
    has_tract_name = bool(re.search(r"(?i)tract|trt|^ct(?![a-z])", name))
    may_be_tract_numbers = not has_geoids and (has_tract_name or ids.str.fullmatch(r"\d{1,4}\.\d\d|\d{6}").any())
    if may_be_tract_numbers and (candidates := parse_tract_numbers(ids))[0].notna().mean() > 0.5:
        return Identifiers(ids, False, id_columns, name, candidates)
    if are_geoids or is_known or has_geoids or (has_tract_name and ids.str.fullmatch(r"\d{10,12}").mean() > 0.5):
        return Identifiers(_normalize_geoids(ids), True, id_columns, name)
    return Identifiers(ids, False, [], name)


def _has_geoids(column: pd.Series) -> bool:
    """Return whether a sample of `column` holds GEOIDs of tracts or block groups, with valid states and counties."""
    if column.dtype.name == "geometry":
        return False
    sample = column.iloc[:: max(1, len(column) // _SAMPLE_ROWS)].dropna().map(str).astype("str")
    pattern = r"""['="]*(?:(?:\w{5,7}US)?\d{10,12}(?:\.0+)?|G\d{11,14}|\d{1,3}(?:,\d{3}){3})"?"""
    sample = sample.str.strip()
    if not (is_long := sample.str.fullmatch(pattern)).sum() >= max(1, (sample != "").sum() / 2):
        # Exponent forms that lost their digits are reported when the column is read.
        is_named = re.search(r"(?i)tract|geo_?id|fips|block_?group", str(column.name))
        return bool(is_named and sample.str.fullmatch(r"\d[.,]\d+[eE]\+?(?:0?9|1[01])").mean() > 0.5)
    ids = _normalize_geoids(normalize_codes(sample[is_long]))
    is_valid = ids.str.fullmatch(SUBCOUNTY_GEOID) & ids.str[:2].isin(_STATE_CODES) & ids.str[2:5].between("001", "840")
    return bool(is_valid.mean() >= 0.95)


def _suggest_id_column(frame: pd.DataFrame) -> str:
    """Return the column that is likeliest to identify the rows: unique, named like a key, and not a row number."""

    def get_score(name: str) -> tuple[bool, ...]:
        cells = frame[name].head(10 * _SAMPLE_ROWS).map(str).astype("str")
        is_row_number = cells.tolist() in ([str(n + start) for n in range(len(cells))] for start in (0, 1))
        has_key_name = bool(re.search(r"(?i)id$|^id|code|fips|key|tract|county|zip|zcta|name", name))
        return cells.is_unique, has_key_name, not is_row_number, cells.str.len().nunique() == 1

    return max(frame.select_dtypes(exclude="geometry").columns, key=get_score, default="my_id")


def _normalize_geoids(ids: pd.Series) -> pd.Series:
    """Return GEOIDs without their summary-level prefix, and with the leading zero that numeric storage drops."""
    ids = ids.mask(ids.str.fullmatch(r"\d{1,3}(?:[,. ]\d{3})+"), ids.str.replace(r"\D", "", regex=True))
    if (is_gisjoin := ids.str.fullmatch(_GISJOIN)).any():
        geoids = ids.str.replace(_GISJOIN, r"\1\2\3", regex=True)
        # Before 2010, a tract without a suffix has four digits.
        return geoids.mask(is_gisjoin & (geoids.str.len() == 9), geoids + "00")
    # A row of another level keeps its prefix, so that a metro area is never parsed as a county.
    if (has_prefix := ids.str.match(r"\d{3}\w{2,4}US\d")).any():
        level = ids[has_prefix].str[:3].mode().max()
        return ids.str.replace(rf"^{level}\w{{2,4}}US(\d)", r"\1", regex=True)
    length = ids.str.len().where(ids.str.isdigit())
    # Eleven digits are a tract, unless the column has block groups or the digits are invalid for a tract.
    has_block_groups = (length == 12).any() or ((length == 11).any() and _are_block_groups(ids[length == 11]))
    is_short = length.isin([4, 10, 11] if has_block_groups else [4, 10])
    is_short &= ~ids.isin(ids[length == 12].str[:11])
    return ids.mask(is_short & ~ids.str.startswith("0") & ("0" + ids.str[:1]).isin(STATE_NAMES), "0" + ids)


def _are_block_groups(ids: pd.Series) -> bool:
    """Return whether 11-digit `ids` have invalid state or county codes, as block groups without their zero do."""
    has_no_state = ~ids.str[:2].isin([*_STATE_CODES, "99"])
    return bool(has_no_state.mean() > 0.5 or (ids.str[:2].isin(["60", "66", "69"]) & (ids.str[2:5] > "120")).any())
