import re

import pytest
from bs4 import BeautifulSoup

from tests.support.verification import assert_verified
from tractline.census.states import STATE_NAMES
from tractline.demo.city import COEFFICIENTS, RHO


def test_georgia_gives_the_regression_that_gwr4_printed(demo):
    # From georgia_GS_F_summary.txt, which libpysal ships.
    table = demo.sql("SELECT estimate, std_error FROM coefficients WHERE region = 'georgia' AND estimator = 'ols'")
    assert table["estimate"].tolist() == pytest.approx([23.854615, -0.111395, -0.345778, 0.058331], abs=1e-6)
    assert table["std_error"].tolist() == pytest.approx([1.173043, 0.012878, 0.070863, 0.029187], abs=1e-6)
    aic = demo.query_value(
        "SELECT value FROM model_statistics WHERE region = 'georgia' AND estimator = 'ols' AND statistic = 'aic'"
    )
    assert aic == pytest.approx(907.927089, abs=1e-6)


def test_georgia_lies_in_georgia(demo):
    import shapely

    fulton = shapely.from_wkt(demo.query_value("SELECT ST_AsText(geometry) FROM tracts WHERE geoid = '13121'"))
    assert fulton.contains(shapely.Point(-84.388, 33.749))


def test_the_planted_model_is_recovered_in_every_vintage(demo):
    fitted = demo.sql("FROM coefficients WHERE model = 'home_value' AND estimator = 'lag' AND term <> 'Intercept'")
    planted = fitted["term"].map(COEFFICIENTS | {"rho": RHO})
    assert len(fitted) == 12 and ((fitted["estimate"] - planted).abs() < 3 * fitted["std_error"]).all()


def test_the_planted_fall_in_segregation_shows(demo):
    h = demo.sql("SELECT value FROM segregation WHERE measure = 'theil_h' AND area IS NULL ORDER BY vintage")["value"]
    assert len(h) == 3 and (h.diff().dropna() < -0.02).all()


def test_real_incomes_grow_as_planted(demo):
    rows = "FROM panel WHERE variable = 'median_income'"
    incomes = demo.sql(f"SELECT median(estimate) {rows} GROUP BY vintage ORDER BY vintage")
    assert incomes.iat[2, 0] / incomes.iat[0, 0] == pytest.approx(1.01**10, abs=0.03)


def test_the_report_calls_georgia_s_rows_counties(demo):
    page = BeautifulSoup((demo.path / "reports/georgia/1990.html").read_text(), "html.parser")
    prose = " ".join(element.text for element in page.select("li, h3, h4, th, summary, figcaption, p"))
    assert "159 counties" in prose and not re.findall(r"(?i)\btracts?\b", prose)


def test_the_increase_in_structure_age_is_not_reported_as_a_finding(demo):
    page = BeautifulSoup((demo.path / "reports/simulated_city/over-time.html").read_text(), "html.parser")
    assert re.search(
        r"widespread change is in the (White share|number of White residents):", page.find(id="findings").text
    )


def test_the_city_has_missing_values_and_an_island_and_is_labeled_simulated(demo):
    city = demo.sql("SELECT geoid, name FROM tracts WHERE region <> 'georgia'")
    assert city["name"].str.startswith("Simulated").all() and not set(city["geoid"].str[:2]) & set(STATE_NAMES)
    assert set(demo.sql("SELECT flag FROM estimates")["flag"].dropna()) == {"suppressed", "undefined", "censored"}
    assert demo.query_value("SELECT bool_or(island) FROM neighbors")


def test_the_demo_never_overwrites_another_project(directory):
    result = directory.write("# mine").invoke_command("demo")
    assert result.exit_code == 1 and [path.name for path in directory.path.iterdir()] == ["tractline.toml"]


def test_the_peers_verify_the_results(demo, directory):
    assert_verified(directory.copy_from(demo), "queen", "ols", "lag", "error", "kmeans")
