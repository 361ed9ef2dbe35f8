"""Match a file's identifiers to a region's: lost zeros, bare tract numbers, and counties whose code changed."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from tractline.census.county_changes import (
    BEDFORD_CITY,
    BEDFORD_COUNTY,
    CURRENT_COUNTIES,
)
from tractline.census.geoids import COUNTY_BASED_GEOID
from tractline.errors import TractlineError, format_count, format_examples
from tractline.readers.identifiers import Identifiers

_RECODED_PREFIXES = ("09", *CURRENT_COUNTIES, *CURRENT_COUNTIES.values())


def needs_matching(identifiers: Identifiers) -> bool:
    """Return whether `match_identifiers` could change any identifier."""
    has_recoded_county = identifiers.ids.str.startswith(_RECODED_PREFIXES).any()
    return bool(not identifiers.are_geoids or identifiers.suffix_candidates or has_recoded_county)


def match_identifiers(identifiers: Identifiers, region_ids: pd.Index, notes: list[str]) -> Identifiers:
    """Return `identifiers` as `region_ids` spell them. An identifier without a match is unchanged."""
    ids, has_geoids = identifiers.ids, bool(region_ids.str.fullmatch(COUNTY_BASED_GEOID).all())
    if not identifiers.are_geoids:
        unpadded = pd.Series(region_ids, region_ids.str.lstrip("0"))
        unpadded = unpadded[~unpadded.index.duplicated(keep=False)]
        restored = ids.str.lstrip("0").map(unpadded).astype("str").where(ids.str.isdigit())
        ids = ids.where(ids.isin(region_ids), restored.fillna(ids))
    if identifiers.suffix_candidates and has_geoids and (identifiers.are_geoids or not ids.isin(region_ids).any()):
        suffixes = [candidate.loc[ids.index] for candidate in identifiers.suffix_candidates]
        ids = _complete_geoids(suffixes, region_ids).fillna(ids)
    are_geoids = identifiers.are_geoids or bool(has_geoids and ids.isin(region_ids).any())
    if are_geoids and has_geoids:
        ids = _recode_counties(ids, region_ids, notes)
    return identifiers._replace(ids=ids, are_geoids=are_geoids)


def _complete_geoids(candidates: Sequence[pd.Series], region_ids: pd.Index) -> pd.Series:
    """Return the GEOIDs that end with the values of the candidate that matches most `region_ids`."""
    length = int(candidates[0].str.len().fillna(0).max())
    endings = pd.Series(region_ids, region_ids.str[-length:])
    counts = [candidate.isin(endings.index).sum() for candidate in candidates]
    best = candidates[counts.index(max(counts))]
    if max(counts) and counts.count(max(counts)) > 1:
        first, second = (candidate.dropna().iloc[0][-6:] for candidate in candidates)
        raise TractlineError(
            f"its tract numbers fit the region both as codes such as {first} and as codes such as {second}. "
            "Write them with six digits, or with two decimals as in 102.00."
        )
    is_repeated = endings.index.duplicated(keep=False)
    if len(ambiguous := best[best.isin(endings.index[is_repeated])]):
        raise TractlineError(
            f"the tract number {ambiguous.iloc[0]} fits {format_examples(endings[ambiguous.iloc[0]])}. "
            'Name the column of its county too, as in id = ["county", "tract"].'
        )
    prefixes = region_ids.str[:-length].unique()
    if len(prefixes) == 1 and max(counts):
        return prefixes[0] + best
    return best.map(endings[~is_repeated]).astype("str")


def _get_stable_key(geoid: str) -> str:
    """Return a key that a tract keeps when its county's code changes: the current county and its base number."""
    # Connecticut's tract codes are unique within the state.
    county = "09" if geoid.startswith("09") else CURRENT_COUNTIES.get(geoid[:5], geoid[:5])
    return county + geoid[5:9]


def _recode_counties(ids: pd.Series, region_ids: pd.Index, notes: list[str]) -> pd.Series:
    """Return `ids` under the county codes of `region_ids`."""
    candidates = ids[ids.str.startswith(_RECODED_PREFIXES) & ids.str.fullmatch(COUNTY_BASED_GEOID)]
    candidates = candidates[~candidates.str[:5].isin(region_ids.str[:5])]
    counties = defaultdict[str, set[str]](set)
    for geoid in region_ids[region_ids.str.startswith(_RECODED_PREFIXES)]:
        counties[_get_stable_key(geoid)].add(geoid[:5])
    recoded, known = {}, set(region_ids)
    for geoid in candidates.unique():
        matches = sorted(counties[_get_stable_key(geoid)])
        if len(geoid) == 5 and geoid.startswith("09"):
            if matches and (geoid < "09100") != (matches[0] < "09100"):
                raise TractlineError(
                    f"it has the county {geoid}, and the region has {matches[0]}. Connecticut replaced its counties "
                    "with planning regions in 2022. Use tracts, or a vintage with the same codes."
                )
        # Bedford city is only a part of Bedford County.
        elif geoid not in (BEDFORD_CITY, BEDFORD_COUNTY):
            matches = [county for county in matches if county + geoid[5:] in known] or matches
            if len(matches) == 1 and (not geoid.startswith("09") or (geoid < "09100") != (matches[0] < "09100")):
                recoded[geoid] = matches[0] + geoid[5:]
    if not recoded:
        return ids
    old, new = next(iter(recoded.items()))
    notes.append(f"Matched {format_count(len(recoded), 'GEOID')} whose county code changed, such as {old} to {new}.")
    return ids.map(recoded).fillna(ids).astype("str")
