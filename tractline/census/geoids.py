"""Build GEOIDs from the Bureau's columns of codes, and compare the GEOIDs of two sources."""

import pandas as pd

from tractline.errors import TractlineError, format_count

#: The GEOID of a tract or a block group, and any GEOID that starts with the code of a county.
SUBCOUNTY_GEOID = r"\d{11,12}"
COUNTY_BASED_GEOID = rf"\d{{5}}|{SUBCOUNTY_GEOID}"
#: The column names and the digit count of each part of a GEOID.
GEOID_PARTS = {
    ("state", "STATEFP"): 2,
    ("county", "COUNTYFP"): 3,
    ("tract", "TRACTCE"): 6,
    ("block group", "BLKGRP", "BLKGRPCE"): 1,
}


def build_geoids(frame: pd.DataFrame) -> pd.Series:
    """Return GEOIDs from the part columns of `frame`, down to the first missing part."""
    geoids, columns = "", {column.upper(): column for column in frame.columns}
    for names, width in GEOID_PARTS.items():
        if not (matches := [columns[name] for name in map(str.upper, names) if name in columns]):
            break
        codes = normalize_codes(frame[matches[0]])
        # A tract of 2000 with no suffix is published as four digits.
        geoids += codes.str.ljust(6, "0") if width == 6 else codes.str.zfill(width)
    return geoids


def normalize_codes(column: pd.Series) -> pd.Series:
    """Return `column` as text, without a spreadsheet's text quotes or the ".0" of an integer stored as a float."""
    text = column.astype("str").str.strip().str.replace(r"^'|^=\"|\"$", "", regex=True)
    return text.str.replace(r"^(\d+)\.0$|^(\d{5,})\.0+$", r"\1\2", regex=True).mask(text == "")


def validate_same_decade(left: pd.Index, right: pd.Index, sources: str) -> None:
    """Raise if the unmatched GEOIDs `left` and `right` share base numbers, as tract 101 and its part 101.01 do."""
    left, right = (ids[ids.str.fullmatch(SUBCOUNTY_GEOID)] for ids in (left, right))
    split = left[left.str[:9].isin(right.str[:9]) & left.str.len().isin(right.str.len())]
    if split.str[:9].nunique() > 1:
        part = right[right.str[:9] == split[0][:9]][0]
        raise TractlineError(
            f"{sources} are from different decades' tracts: one has {split[0]} where the other has {part}, and "
            f"likewise for {format_count(len(split) - 1, 'more row')}. Vintages 2010 to 2019 use the tracts of 2010, "
            "and later ones those of 2020."
        )
