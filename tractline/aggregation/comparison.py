"""Comparison areas: the smallest groups of redrawn tracts that cover the same ground in every vintage."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tractline.aggregation.allocation import Allocation


def label_comparison_areas(crosswalks: Collection[Allocation]) -> pd.Series:
    """Return the comparison area of each redrawn target of `crosswalks`, which all have the same targets.

    An area is a connected component of the targets that share a source, and is named by its lowest identifier.
    """
    shares = sparse.hstack([crosswalk.shares for crosswalk in crosswalks], format="csr")
    _, components = connected_components(shares @ shares.T, directed=False)
    is_redrawn = np.any([crosswalk.has_source & ~crosswalk.is_identical for crosswalk in crosswalks], axis=0)
    targets, is_member = next(iter(crosswalks)).targets, np.isin(components, components[is_redrawn])
    return targets.to_series()[is_member].groupby(components[is_member]).transform("min").rename("area")


def sum_comparison_areas(counts: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    """Return `counts` with the tracts that have `labels` summed into their comparison areas."""
    return counts.groupby(labels.reindex(counts.index).astype("str").fillna(counts.index.to_series())).sum()


def select_comparison_margins(
    margins: pd.DataFrame, estimates: pd.DataFrame, aliases: Mapping[str, str]
) -> pd.DataFrame:
    """Return the tracts' `margins`, with each comparison area's under its identifier.

    `estimates` are one vintage's rows of `area_estimates`, whose variables are the `aliases` of the columns.
    """
    columns = [aliases.get(name, name) for name in margins]
    areas = estimates.pivot(index="area", columns="variable", values="moe").reindex(columns=columns)
    return pd.concat([margins.drop(index=areas.index), areas.set_axis(margins.columns, axis=1)]).astype(float)
