"""The text of censored values, and the extent that a map opens on."""

import numpy as np
import pandas as pd
import pytest

from tests.support.helpers import build_grid
from tractline.report.charts import plot_histogram
from tractline.report.formatting import Noun
from tractline.report.map_geometry import MapGrid
from tractline.report.maps import MapBuilder
from tractline.report.value_states import find_unreliable, format_bounds


@pytest.mark.parametrize(
    ("censored", "others", "unit", "expected"),
    [
        (250_001, [9000, 90_000], "dollars", "250,000+"),
        (2499, [9000, 90_000], "dollars", "under 2,500"),
        (297_432.2, [9000, 90_000], "dollars", "297,432+"),
        (9, [2.5, 8.1], "rooms", "9+"),
        (1939, [1950, 1990], "year", "1939 or earlier"),
        (2014, [1950, 1990], "year", "2014 or later"),
        (50_000, [9000, 90_000], "dollars", None),
    ],
)
def test_a_censored_value_reads_as_a_bound_only_at_an_end_of_the_range(censored, others, unit, expected):
    assert format_bounds(np.array([censored, *others]), np.array([True, False, False]), unit).get(0) == expected


def test_an_average_of_a_censored_value_has_no_direction():
    tracts = build_grid(3, 1).to_crs(4326).to_frame().assign(name="")
    maps, is_first = MapBuilder(tracts, Noun("area", "areas")), pd.Series([True, False, False], tracts.index)
    values = pd.Series([60_000.5, 70_000, 80_000], tracts.index)
    maps.plot_values("Income", values, "dollars", "", censored=is_first, approximate=is_first)
    [layer] = maps.build_payload()["layers"]
    assert layer["texts"] == {} and layer["states"] == [12, 0, 0]


def test_a_histogram_s_caption_shows_a_censored_maximum_as_a_bound():
    values = pd.Series([9000, 20_000, 250_001])
    assert plot_histogram("", values, "", "", values > 250_000).caption == "Median 20,000, from 9,000 to 250,000+."


def test_a_zero_with_a_margin_is_unreliable_and_an_exact_value_is_not():
    actual = find_unreliable(np.array([100, 100, 0, 0, 100]), np.array([65, 66, 12, 0, np.nan]))
    assert actual.tolist() == [False, True, True, False, False]


def test_the_populated_extent_is_cropped_only_where_few_people_live():
    grid = MapGrid(build_grid(20, 20).to_crs(4326))
    assert grid.compute_populated_extent(np.ones(400)) == [0, 0, *grid.size]
    extent = grid.compute_populated_extent(np.where(np.arange(400) % 20 < 5, 1000.0, 1))
    assert np.multiply(extent, grid.step / 1000) == pytest.approx([0, 0, 6.2, 20], abs=0.3)
