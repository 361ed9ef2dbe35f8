"""Match boundaries, and the rows of the user's files, to a region's rows."""

import geopandas as gpd
import numpy as np
import pandas as pd

from tractline.census.geoids import validate_same_decade
from tractline.errors import TractlineError, format_count, format_examples
from tractline.methods.sample import is_among
from tractline.readers.geometry import repair_geometries

#: The largest share of rows that may have no boundary. Above it, the table and the boundaries are mismatched.
MAX_UNMATCHED = 0.05


def is_water(ids: pd.Index) -> np.ndarray:
    """Return which `ids` are water, which cartographic files omit: tracts 99xx, tract 0 of 2000 and block groups 0."""
    return ids.str.fullmatch(r"\d{5}(?:(?:99\d{4}|0{6})\d?|\d{6}0)")


def match_boundaries(ids: pd.Index, boundaries: gpd.GeoDataFrame) -> tuple[gpd.GeoDataFrame, list[str]]:
    """Return the valid boundary of each of `ids` that has one, and notes on those that are repaired or missing."""
    boundary_ids, land_ids = pd.Index(boundaries["geoid"]), ids[~is_water(ids)]
    unmatched, unused = land_ids[~is_among(land_ids, boundary_ids)], boundary_ids[~is_among(boundary_ids, ids)]
    validate_same_decade(unmatched, unused, "the table and the boundaries")
    if len(unmatched) > max(1, MAX_UNMATCHED * len(ids)) or len(unmatched) == len(ids):
        examples = f" They have {format_examples(unused)}." if len(unused) else ""
        raise TractlineError(
            f"the boundaries have no geometry for {len(unmatched):,} of {format_count(len(ids), 'row')} "
            f"({format_examples(unmatched)}).{examples} Check that both use the same identifiers and census decade."
        )
    matched = boundaries[is_among(boundary_ids, ids)].set_index("geoid").sort_index()
    geometry, repaired = repair_geometries(matched.geometry)
    matched = matched.set_geometry(geometry).dropna(subset="geometry")
    if matched.empty:
        raise TractlineError("every row's geometry is blank.")
    notes = []
    if len(repaired):
        notes.append(f"Repaired {format_count(len(repaired), 'invalid polygon')}: {format_examples(repaired)}.")
    if len(missing := land_ids[~is_among(land_ids, matched.index)]):
        notes.append(f"No geometry for {format_count(len(missing), 'row')}: {format_examples(missing)}.")
    return matched.reset_index(), notes


def find_rows_outside_region(user_ids: pd.Index, ids: pd.Index) -> dict[str, str]:
    """Return each of `user_ids` that is not among the region's `ids`, with the reason for its exclusion."""
    outside = user_ids[~is_among(user_ids, ids)]
    if len(outside) == len(user_ids):
        examples = f"They have {format_examples(user_ids)}; the region has {format_examples(ids)}."
        raise TractlineError(f"no row of your files is in the region. {examples}")
    validate_same_decade(outside, ids[~is_among(ids, user_ids)], "your files and this vintage")
    return dict.fromkeys(outside, "it is in your files, but not in the region")


def describe_absent_rows(user_ids: pd.Index, ids: pd.Index) -> list[str]:
    """Return a note on the region's `ids` that are not among `user_ids`, if there are any."""
    if not len(absent := ids.difference(user_ids)):
        return []
    return [
        f"Your files match {len(ids) - len(absent):,} of the region's {format_count(len(ids), 'row')}. Their "
        f"columns are missing in {format_examples(absent)}; if that means zero, give the file fill_absent = 0."
    ]
