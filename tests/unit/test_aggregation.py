"""Population weights, comparison areas, polygons, lookups and medians, and the calibration of tests of change."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from tests.support.helpers import build_grid
from tests.support.strips import build_strips
from tractline.aggregation.allocation import group_tracts
from tractline.aggregation.area_sets import build_lookup_set
from tractline.aggregation.comparison import label_comparison_areas
from tractline.aggregation.crosswalk import build_crosswalk
from tractline.aggregation.differences import compute_differences
from tractline.aggregation.estimates import VintageEstimates, aggregate_variables
from tractline.aggregation.medians import Distribution, interpolate_median
from tractline.aggregation.polygons import build_polygon_set
from tractline.aggregation.population import PopulationData
from tractline.census.brackets import get_bracket_table
from tractline.census.margins import Z_90, Estimate
from tractline.config.areas import AreaSettings
from tractline.errors import TractlineError
from tractline.methods.change.indices import build_index_change_table
from tractline.methods.change.transitions import cluster_over_time
from tractline.readers.areas import read_lookup


def test_a_simulated_redraw_with_no_true_change_rejects_one_test_in_ten(data):
    """On New York City's tracts of 2010 and 2020, each intersection has a fixed true population."""
    old, new = (
        gpd.read_parquet(data / f"acs/new_york_city/boundaries_{year}.parquet").set_index("GEOID").geometry
        for year in (2010, 2020)
    )
    crosswalk, identity, rng = build_crosswalk(old, new), build_crosswalk(new, new), np.random.default_rng(0)
    people, rows = rng.gamma(4, 600, len(crosswalk.parts)), []
    groups = group_tracts(new.index, label_comparison_areas([crosswalk, identity]))
    for year, allocation, column in [(2015, crosswalk, "source"), (2020, identity, "target")]:
        truth = np.bincount(crosswalk.parts[column], people, len(allocation.sources))
        error = 5 * np.sqrt(truth)
        surveys = {f"v{index}": Estimate.from_values(rng.normal(truth, error), Z_90 * error) for index in range(20)}
        estimates, names = VintageEstimates(surveys, surveys), {name: name for name in surveys}
        to_areas = allocation.compose(groups, np.ones(len(new), bool))
        rows.append(
            [aggregate_variables(estimates, each, names).assign(vintage=year) for each in (allocation, to_areas)]
        )
    tracts, areas = (compute_differences(pd.concat(pair)) for pair in zip(*rows, strict=True))
    assert tracts["approximate"].mean() > 0.1 and tracts["significant"].isna().equals(tracts["approximate"])
    assert areas["significant"].count() > 2000
    assert [tracts["significant"].mean(), areas["significant"].mean()] == pytest.approx([0.1, 0.1], abs=0.015)


def build_tracts(geometries):
    return gpd.GeoDataFrame({"area_km2": geometries.area / 1e6}, geometry=geometries)


def test_overlapping_buffers_each_get_their_share_of_a_uniform_population():
    tracts = build_tracts(build_grid(6, 6))
    points = gpd.GeoSeries.from_xy([502_500, 503_000, 500_000], [4_003_000] * 3, index=list("abc"), crs=tracts.crs)
    actual = build_polygon_set("stations", tracts, points.to_frame("geometry"), radius_km=1.5)
    expected = np.pi * 1.5**2 * np.array([1, 1, 0.5])
    np.testing.assert_allclose(actual.allocation.shares.sum(axis=1), expected, rtol=5e-3)
    np.testing.assert_allclose(actual.areas["coverage"], [1, 1, 0.5], rtol=5e-3)
    assert actual.allocation.is_partial.tolist() == [False, False, True]
    with pytest.raises(TractlineError, match="none of its areas overlaps"):
        build_polygon_set("stations", tracts, points.translate(1e5).to_frame("geometry"), radius_km=1.5)


def test_a_cut_tract_follows_its_centers_of_population():
    tracts, halves = build_tracts(build_strips(_36005000100=(0, 4))), build_strips(west=(0, 2), east=(2, 4))
    centers = gpd.GeoDataFrame(
        {"geoid": ["360050001001", "360050001002"], "count": [900, 100]}, geometry=halves.centroid.array
    )
    actual = build_polygon_set(
        "halves", tracts, halves.to_frame("geometry"), load_population=lambda: PopulationData(centers=centers)
    )
    assert actual.allocation.parts["share"].tolist() == pytest.approx([0.86, 0.14])


def test_a_lookup_that_omits_repeats_or_adds_tracts_is_reported(tmp_path):
    def build_set(*rows):
        (tmp_path / "a.csv").write_text("GEOID,zone\n" + "\n".join(rows))
        lookup = read_lookup(tmp_path, AreaSettings(lookup="a.csv", id="zone"), 2020, None, are_geoids=True)
        return build_lookup_set("zones", build_tracts(build_strips(_36005000100=(0, 1), _36005000200=(1, 2))), lookup)

    actual = build_set("36005000100,a", "36047000100,a", "36047000200,b")
    assert list(actual.list_exclusions()) == ["36005000200", "b"] and actual.areas["coverage"].tolist() == [0.5, 0]
    for rows, message in {
        ("36005000100,a", "36005000100,b"): "36005000100 more than once",
        ("36005000100,a", "36005000201,a"): "may be for another census",
        ("36005000100,Mott Haven", "36005000200,mott  haven"): 'both "Mott Haven" and "mott  haven"',
        ("36005000100,07", "36005000200,7"): 'both "07" and "7"',
        ("36047000100,a",): "has no tract of the region",
    }.items():
        with pytest.raises(TractlineError, match=message):
            build_set(*rows)


def test_a_median_is_interpolated_as_in_new_york_s_worked_example_and_censored_in_the_open_bracket():
    counts = np.array([[5.0, 4, 5, 6], [1, 1, 1, 6], [0, 0, 0, 0]])
    actual = interpolate_median(Distribution(counts, np.array([0, 1e4, 1e5, 2e5]), 1.5))
    np.testing.assert_allclose(actual.value, [120_000, 200_000, np.nan])
    assert actual.censored.tolist() == [False, True, False]


@pytest.mark.parametrize("code", ["B19013_001", "B19113_001", "B25077_001", "B25064_001", "B01002_001"])
def test_each_bracket_starts_at_the_bound_in_the_bureau_s_label(data, code):
    labels = pd.read_parquet(data / "acs/recent_formats/acs5_detailed_lines_2020_2024.parquet").query("year == 2020")
    titles, table = labels.set_index("column_id")["column_title"], get_bracket_table(code, 2020)
    for lines in zip(*table.lines, strict=True):
        numbers = titles[[line.replace("_", "") for line in lines]].str.replace(",", "").str.extract(r"(\d+)")[0]
        assert [0, *numbers.astype(int)[1:]] == list(table.lower_bounds)


def test_the_interval_of_a_change_in_dissimilarity_covers_the_true_change():
    rng, covered = np.random.default_rng(0), []
    shares = {2010: (first := rng.beta(2, 4, 150)), 2020: 0.8 * first + 0.2 * first.mean()}
    truths = {year: 3000 * np.c_[share, 1 - share] for year, share in shares.items()}
    before, after = (np.abs(np.diff(truth / truth.sum(axis=0))).sum() / 2 for truth in truths.values())
    for _ in range(30):
        counts = {
            year: pd.DataFrame(20.0 * rng.poisson(truth / 20), columns=["a", "b"]) for year, truth in truths.items()
        }
        margins = {year: Z_90 * np.sqrt(20 * table) for year, table in counts.items()}
        row = build_index_change_table(counts, margins).set_index("measure").loc["dissimilarity"]
        covered.append(row["low"] <= after - before <= row["high"] < 0)
    assert np.mean(covered) >= 0.8


@pytest.mark.parametrize("years_apart", [1, 5])
def test_the_noise_share_is_the_share_that_moves_when_nothing_changes(years_apart):
    rng = np.random.default_rng(0)
    truth, annual_errors = rng.normal(size=(3000, 2)), rng.normal(0, 0.3 * 5**0.5, (10, 3000, 2))
    frames = {
        2010 + lag: pd.DataFrame(truth + annual_errors[lag : lag + 5].mean(axis=0), columns=["a", "b"]).rename(str)
        for lag in (0, years_apart)
    }
    margins = {year: 0 * frame + 0.3 * Z_90 for year, frame in frames.items()}
    cells = cluster_over_time(frames, ["a", "b"], 3, margins=margins).matrix
    np.testing.assert_allclose(cells["noise_share"], cells["share"], atol=0.035)
