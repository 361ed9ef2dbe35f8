"""The profile, text label and boundary of each cluster."""

import re
from collections import Counter

import geopandas as gpd
import numpy as np
import pandas as pd

from tractline.census.margins import FloatArray
from tractline.methods.dissolve import union_shapes
from tractline.methods.projection import make_geometries_valid
from tractline.methods.segregation.counts import compute_shares
from tractline.methods.segregation.evenness import sum_by_label

#: A label names a variable whose mean is this many standard deviations from the region's, or a group with this share.
NOTABLE_Z, NOTABLE_SHARE = 0.4, 0.15

#: Words for a low and a high value, where the variable's name would read badly.
_PHRASES = {
    "median_age": ("younger", "older"),
    "median_structure_age": ("newer homes", "older homes"),
    "median_year_built": ("older homes", "newer homes"),
    "median_rooms": ("smaller homes", "larger homes"),
    "median_value": ("low home values", "high home values"),
    "pct_college": ("fewer graduates", "more graduates"),
    "percent_ooh": ("more renters", "more owners"),
    "pop_density": ("low density", "high density"),
    "total_population": ("fewer residents", "more residents"),
}


def find_varying_columns(values: FloatArray) -> np.ndarray:
    """Return the mask of the columns that vary by more than rounding error, which standardizing would amplify."""
    return np.ptp(values, axis=0) > 1e-12 * np.abs(values[0])


def build_profile_table(variables: pd.DataFrame, labels: np.ndarray, of_counts: bool) -> pd.DataFrame:
    """Return each variable's statistics per cluster, in its own units. Counts become population-weighted shares."""
    values = variables.to_numpy()
    weights = values.sum(axis=1) if of_counts else np.ones(len(values))
    values = compute_shares(values) if of_counts else values
    means = sum_by_label(values * weights[:, None], labels) / np.bincount(labels, weights)[:, None]
    overall = compute_shares(weights) @ values
    deviation = np.sqrt(compute_shares(weights) @ (values - overall) ** 2 * len(values) / (len(values) - 1))
    medians = pd.DataFrame(values).groupby(labels).median().to_numpy()
    z_scores = (means - overall) / np.where(find_varying_columns(values), deviation, np.inf)
    keys = pd.MultiIndex.from_product([np.arange(len(means)) + 1, variables.columns.astype(str)])
    table = keys.to_frame(index=False, name=["cluster", "variable"]).assign(mean=means.ravel(), median=medians.ravel())
    return table.assign(region_mean=np.tile(overall, len(means)), z_score=z_scores.ravel())


def build_cluster_labels(profiles: pd.DataFrame, of_counts: bool) -> list[str]:
    """Return a unique label per cluster that names up to three distinguishing variables, strongest first."""
    describe, column = (_describe_groups, "mean") if of_counts else (_describe_variables, "z_score")
    labels = [describe(rows["variable"].tolist(), rows[column].to_numpy()) for _, rows in profiles.groupby("cluster")]
    counts = Counter(labels)
    return [label if counts[label] == 1 else f"{label} ({number})" for number, label in enumerate(labels, 1)]


def dissolve_regions(geometries: gpd.GeoSeries, labels: np.ndarray) -> gpd.GeoSeries:
    """Return the union of each region's geometries, in EPSG:4326."""
    shapes = geometries.to_numpy()
    unions = [union_shapes(shapes[labels == label]) for label in range(labels.max() + 1)]
    regions = gpd.GeoSeries(unions, crs=geometries.crs).to_crs("EPSG:4326")
    return gpd.GeoSeries(make_geometries_valid(regions.to_numpy()), crs=regions.crs)


def _describe_groups(names: list[str], shares: FloatArray) -> str:
    largest = np.argsort(-shares, kind="stable")[:3]
    named = [group for group in largest if shares[group] >= min(NOTABLE_SHARE, shares.max())]
    return ", ".join(f"{shares[group]:.0%} {names[group].replace('_', ' ')}" for group in named)


def _describe_variables(names: list[str], z: FloatArray) -> str:
    strongest = [variable for variable in np.argsort(-np.abs(z), kind="stable") if abs(z[variable]) >= NOTABLE_Z]
    return ", ".join(_describe_variable(names[variable], z[variable]) for variable in strongest[:3]) or "near average"


def _describe_variable(name: str, z: float) -> str:
    subject = re.sub(r"^(?:pct|percent|fraction)_(.+)", r"\1 share", name).removeprefix("median_").replace("_", " ")
    low, high = ("small", "large") if subject.endswith(" share") else ("low", "high")
    phrase = _PHRASES.get(name, (f"{low} {subject}", f"{high} {subject}"))[int(z > 0)]
    if abs(z) < 1.5:
        return phrase
    return {low: "very", high: "very", "more": "far", "fewer": "far"}.get(phrase.split()[0], "much") + f" {phrase}"
