"""Build GEOIDs from the user's columns of state, county, tract and block group codes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from tractline.census.geoids import normalize_codes
from tractline.census.states import find_state
from tractline.errors import TractlineError

_CODE_SUFFIX = "(?:fp|fips|fips?code|code|ce|a|id|num|number)?"
#: The usual column names of each part, in lowercase and without punctuation or a census year.
_PART_NAMES = {
    "state": rf"(?:fips)?(?:state|st){_CODE_SUFFIX}|stateabbr|stusps|stusab",
    "county": rf"(?:fips|st)?(?:county|cnty|cty){_CODE_SUFFIX}",
    "tract": rf"(?:census)?tract{_CODE_SUFFIX}",
    "block_group": rf"(?:census)?(?:blockgroup|blkgrp|blckgrp|bg){_CODE_SUFFIX}",
}
_TRACT_PREFIX = r"(?i)^(?:census )?tract "
_TRACT_NUMBER = r"\d{1,6}|\d{1,4}\.\d{1,2}"
_EXPONENT_FORM = r"(\d+)(?:[.,](\d+))?[eE]\+?(\d{1,2})"


class GeoidParts(NamedTuple):
    """The column of each part. `county` may hold the state's digits too, and `tract` those of both."""

    state: str | None = None
    county: str | None = None
    tract: str | None = None
    block_group: str | None = None


def get_part_role(column: str) -> str | None:
    """Return the field of `GeoidParts` for which `column` is a usual name."""
    name = re.sub(r"(?:19|20)?[0-29]0$", "", re.sub(r"[^a-z0-9]", "", column.lower()))
    return next((role for role, pattern in _PART_NAMES.items() if re.fullmatch(pattern, name)), None)


def read_codes(column: pd.Series) -> pd.Series:
    """Return `column` as text, with exponent forms such as 6001401e3 expanded. Raise if digits are lost."""
    hint = "Export the file again with that column as text, or name another column in id."
    if str(column.dtype).lower() == "float32" and (column > 2**24).any():
        raise TractlineError(f"{column.name} is stored as a 32-bit float, and its last digits are lost. {hint}")
    codes = normalize_codes(column)
    expanded, padding = {}, {}
    for text in codes[codes.str.fullmatch(_EXPONENT_FORM)].unique():
        integer, fraction, exponent = re.findall(_EXPONENT_FORM, text)[0]
        # A short code without a sign, such as 12E4, is not a number.
        if int(exponent) >= len(fraction) and ("+" in text or 10 <= len(integer) + int(exponent) <= 12):
            padding[text] = int(exponent) - len(fraction)
            expanded[text] = integer + fraction + "0" * padding[text]
    full_lengths = set(codes[codes.str.isdigit()].str.len()) if expanded else set()
    for text, digits in expanded.items():
        # A spreadsheet rounds to six digits. R and others use an exponent only to omit trailing zeros.
        is_rounded = "E+" in text and len(digits) - padding[text] <= 6 < len(digits)
        if padding[text] and (is_rounded or not (len(digits) in full_lengths or min(padding.values()) <= 2)):
            message = f'a spreadsheet has turned {column.name} into numbers such as "{text}"'
            raise TractlineError(f"{message}, and its last digits are lost. {hint}")
    return codes.map(expanded).fillna(codes).astype("str") if expanded else codes


def find_geoid_parts(frame: pd.DataFrame) -> GeoidParts:
    """Return the columns that have the usual name and the values of a part."""
    parts: dict[str, str] = {}
    for column in frame.columns:
        if (role := get_part_role(column)) and role not in parts and _is_part(role, normalize_codes(frame[column])):
            parts[role] = column
    return GeoidParts(**parts)


def assign_geoid_parts(frame: pd.DataFrame, columns: Sequence[str]) -> GeoidParts:
    """Return the parts for the `columns` of an `id` list, which are ordered from the largest area to the smallest."""
    first_length = normalize_codes(frame[columns[0]]).str.extract(r"^(\d+)$")[0].str.len().max()
    is_county = first_length > 2 or get_part_role(columns[0]) == "county"
    roles = GeoidParts._fields[2 if first_length > 9 else 1 if is_county else 0 :]
    if len(columns) > len(roles):
        raise TractlineError(f"id lists {len(columns)} columns. List the state, county, tract and block group codes.")
    return GeoidParts(**dict(zip(roles, columns, strict=False)))


def build_geoid_candidates(frame: pd.DataFrame, parts: GeoidParts) -> list[pd.Series]:
    """Return the GEOIDs under each possible reading of the tract numbers. Absent leading parts are omitted."""
    prefix = pd.Series("", frame.index, dtype="str")
    if parts.county:
        codes = read_codes(frame[parts.county])
        codes = codes.where(codes.str.isdigit())
        if codes.str.len().max() > 3:
            prefix = codes.str.zfill(5)
        else:
            prefix = (_parse_states(read_codes(frame[parts.state])) if parts.state else "") + codes.str.zfill(3)
    if not parts.tract:
        return [prefix]
    codes, suffix = read_codes(frame[parts.tract]), ""
    if parts.block_group:
        block_groups = read_codes(frame[parts.block_group])
        suffix = block_groups.where(block_groups.str.isdigit(), "")
    if codes.str.fullmatch(r"\d{10,11}").mean() > 0.5:
        return [codes.str.zfill(11) + suffix]
    return [prefix + tracts + suffix for tracts in parse_tract_numbers(codes)]


def parse_tract_numbers(codes: pd.Series) -> list[pd.Series]:
    """Return the six-digit codes under each possible reading: 201 is the tract 2.01 or the tract 201."""
    numbers = codes.str.replace(_TRACT_PREFIX, "", regex=True)
    numbers = numbers.where(numbers.str.fullmatch(_TRACT_NUMBER))
    base, suffix = (numbers.str.replace(pattern, "", regex=True) for pattern in (r"\..*", r"^\d*\.?"))
    as_codes, is_long = numbers.str.zfill(6), base.str.len() > 4
    as_names = (base.str.zfill(4) + suffix.str.ljust(2, "0")).mask(is_long, as_codes)
    # A tract of 2000 with no suffix is published as four digits.
    if numbers.str.contains(r"\.|^0\d{3}$").any() or codes.str.match(_TRACT_PREFIX).any():
        return [as_names]
    return [as_codes] if is_long.any() else [as_codes, as_names]


def _is_part(role: str, codes: pd.Series) -> bool:
    """Return whether most of the nonblank `codes` are valid for `role`."""
    codes = codes.dropna()
    codes = codes[codes != "NA"]
    if role == "state":
        return bool(_parse_states(codes).notna().mean() > 0.5)
    pattern = {"county": r"\d{1,5}", "tract": _TRACT_NUMBER, "block_group": r"\d"}[role]
    return bool(codes.str.replace(_TRACT_PREFIX, "", regex=True).str.fullmatch(pattern).mean() > 0.5)


def _parse_states(texts: pd.Series) -> pd.Series:
    """Return the two-digit codes of states that are given by code, name or abbreviation."""
    distinct = texts.dropna().unique()
    codes = {text: text.zfill(2) if re.fullmatch(r"\d\d?", text) else find_state(text) for text in distinct}
    return texts.map(codes).astype("str")
