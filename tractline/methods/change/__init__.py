"""Change between vintages, measured on the tracts of one vintage."""

from collections.abc import Iterable
from itertools import pairwise

#: How many years of surveys an ACS vintage pools.
SURVEY_YEARS = 5


def list_vintage_pairs(vintages: Iterable[int]) -> list[tuple[int, int]]:
    """Return each pair of consecutive vintages, and the pair of the first and the last."""
    years = sorted({int(vintage) for vintage in vintages})
    return [*pairwise(years), *([(years[0], years[-1])] if len(years) > 2 else [])]


def compute_disjoint_share(years_apart: int, survey_years: int) -> float:
    """Return the share of a vintage's survey years that another vintage, `years_apart` from it, does not have."""
    return min(years_apart / survey_years, 1)
