"""examples/morris gives the case study's BYM2 fit, which Stan sampled."""

import geopandas as gpd
import pytest

from tests.support.published import approximate_printed, copy_example, get_fit_figures, read_page_rows
from tests.support.verification import assert_verified

#: The posterior mean and standard deviation of each term.
PUBLISHED_TERMS = {"Intercept": (-6.61, 0.0232), "sigma": (1.18, 0.0335), "spatial_share": (0.540, 0.0400)}
#: The same of the expected count, by the tract's position in the order of GEOIDs, from 1.
PUBLISHED_COUNTS = {
    1: (1.43, 0.966),
    2: (1.62, 1.02),
    3: (0.903, 0.641),
    500: (21.5, 4.45),
    1000: (1.71, 1.03),
    1500: (2.22, 1.20),
    1900: (1.00, 0.757),
}


def assert_reproduced_on_page(group, name, figure_count, published, actual):
    [row] = [cells for cells in read_page_rows("What reproduces") if cells[2] == f"`{group}/{name}`"]
    assert (int(row[1]), float(row[3]), actual) == (figure_count, published, approximate_printed(row[4]))


def test_new_york_s_injuries_give_the_fit_of_morris(data, tmp_path_factory, empty_service):
    source, directory = data / "published/health_counts", copy_example(tmp_path_factory, "morris")
    (directory.path / "data/nyc_pedestrian_2001.parquet").symlink_to(source / "nyc_pedestrian_2001.parquet")
    (directory.path / "data/nyc_kid_data.csv").symlink_to(source / "nyc_child_pedestrian_2005_2014.csv")
    empty_service.add_boundaries(gpd.read_parquet(data / "acs/new_york_city/boundaries_2010.parquet"), 2014)
    directory.run()

    fit = get_fit_figures(directory, "injuries", "bym2")
    assert fit["n"] == 1921
    for term, (mean, deviation) in PUBLISHED_TERMS.items():
        assert fit[f"coef/{term}"] == pytest.approx(mean, abs=deviation / 2)
        assert fit[f"se/{term}"] == pytest.approx(deviation, rel=0.05)
    assert_reproduced_on_page("bym2", "coef/sigma", 2 * len(PUBLISHED_TERMS), 1.18, fit["coef/sigma"])
    rates = directory.sql("FROM smoothed_rates WHERE model = 'injuries' AND estimator = 'bym2' ORDER BY geoid")
    counts = rates["rate"] * rates["exposure"]
    for position, (mean, deviation) in PUBLISHED_COUNTS.items():
        assert counts[position - 1] == pytest.approx(mean, abs=deviation / 10)
    assert_reproduced_on_page("bym2_counts", "mu/500", len(PUBLISHED_COUNTS), 21.5, counts[499])
    comparison = directory.sql("SELECT estimator FROM model_comparison WHERE model = 'injuries'")
    assert comparison["estimator"].tolist() == ["bym2", "empirical_bayes"]
    explanation = directory.invoke_command("explain", "smoothed_rates.rate").output
    assert "models/injuries" in explanation and "nyc_pedestrian_2001.parquet" in explanation

    names = ("poisson", "negative_binomial", "bym2")
    poisson, negative_binomial, bym2 = (get_fit_figures(directory, "child_injuries", name) for name in names)
    # These are statsmodels' estimates.
    estimates = [value for name, value in poisson.items() if name.startswith("coef/")]
    assert estimates == pytest.approx([-4.2133, 0.6048, -0.0416, -0.0067, 0.0333], abs=1e-4)
    assert bym2["looic"] < negative_binomial["aic"] < poisson["aic"]
    assert_verified(directory, "queen", "poisson", "negative_binomial")
