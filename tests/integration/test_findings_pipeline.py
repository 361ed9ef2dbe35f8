"""The sentences and tables of reports, against planted models and the demo's warehouse."""

import re
import shutil

import duckdb
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from bs4 import BeautifulSoup

from tests.support.helpers import ProjectDirectory, build_grid, build_test_weights
from tractline.census.dollars import PRICE_INDEX
from tractline.methods import fit_model
from tractline.report import change_maps
from tractline.report.findings.models import (
    EffectDirections,
    ModelFit,
    Outcome,
    find_effect_directions,
    list_model_findings,
)
from tractline.report.pages import compute_page_versions, create_page_builders
from tractline.report.records import convert_to_records
from tractline.report.results import Results
from tractline.warehouse.connection import open_warehouse

GRID = build_grid(16, 16)
WEIGHTS = build_test_weights(GRID)
W, N = WEIGHTS.matrix.toarray(), len(GRID)
CONFIG = """
report = true
regions.town = { files = "town.parquet", id = "id", vintages = [2020] }
labels = { cases = "Injuries", people = "Residents" }
models.no_intercept.formula = "level ~ 0 + positive"
models.quadratic.formula = "curved ~ log(income) + I(log(income)^2)"
models.lag = { formula = "clustered ~ x", estimators = ["lag"] }
models.error = { formula = "clustered ~ x", estimators = ["error"] }
models.durbin = { formula = "spillover ~ x", estimators = ["durbin"] }
models.censored.formula = "median_value ~ x"
models.mixed = { formula = "cases ~ x", estimators = ["ols", "gwr"], gwr = { family = "poisson", bandwidth = 100 } }
models.rates = { formula = "cases ~ x", estimators = ["poisson", "bym2"], exposure = "people" }
"""


def simulate_smooth_field(random):
    return np.linalg.solve(np.eye(N) - 0.9 * W, random.normal(size=N))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory, random = ProjectDirectory(tmp_path_factory.mktemp("findings")).write(CONFIG), np.random.default_rng(0)
    x, log_income, noise = random.normal(size=(3, N))
    columns = {"x": x, "positive": random.uniform(8, 12, N), "income": np.exp(3 + 0.3 * log_income)}
    columns["level"] = 10 + 0.3 * columns["positive"] + noise
    # The linear coefficient is negative, and the slope is positive in about 87% of the rows.
    columns["curved"] = 5 * (np.log(columns["income"]) - 2.66) ** 2 + 0.1 * noise
    columns["clustered"] = 0.1 * x + simulate_smooth_field(random)
    columns["spillover"] = np.linalg.solve(np.eye(N) - 0.3 * W, x - 3 * W @ x + 0.3 * noise)
    columns["B25077_001E"] = np.minimum(1_800_000 + 200_000 * (x + noise), 2_000_001).round()
    columns["people"] = random.integers(1000, 5000, N)
    columns["cases"] = random.poisson(0.01 * columns["people"] * 1.5**x)
    gpd.GeoDataFrame(columns, GRID.index.rename("id"), geometry=GRID).reset_index().to_parquet(
        directory.path / "town.parquet"
    )
    directory.run()
    return directory


def read_page(directory, name):
    return BeautifulSoup((directory.path / "reports" / name).read_text(), "html.parser")


def find_model_claim(project, model, claim):
    """Return the one finding of the class `claim`, and its sentence, which the page must hold."""
    with open_warehouse(project.path / "warehouse.duckdb") as connection:
        results = Results(connection, "town", 2020)
        findings = list_model_findings(results.rows, results.lineage.assets[f"models/{model}"])
        [finding] = [finding for finding in findings if isinstance(finding, claim)]
        sentence = finding.render_sentence(results.labels)
    assert sentence in read_page(project, "town/2020.html").find(id="findings").text
    return finding, sentence


def compute_centered_r2(project, model):
    rows = project.sql(f"FROM residuals WHERE model = '{model}'")
    return 1 - (rows["residual"] ** 2).mean() / rows["observed"].var(ddof=0)


def build_pages(directory):
    with open_warehouse(directory.path / "warehouse.duckdb") as connection:
        builders = create_page_builders(connection, compute_page_versions(connection))
        return {name: build_page() for name, build_page in builders.items()}


def list_tables(page):
    return [table for section in page.sections for part in section.subsections for table in part.tables]


@pytest.fixture(scope="module")
def demo_pages(demo):
    return build_pages(demo)


def test_a_model_with_no_intercept_is_not_credited_with_its_uncentered_r2(project):
    fit, sentence = find_model_claim(project, "no_intercept", ModelFit)
    assert project.query_value("SELECT r2 FROM model_comparison WHERE model = 'no_intercept'") > 0.86
    assert fit.centered_r2 == pytest.approx(compute_centered_r2(project, "no_intercept")) and fit.centered_r2 < 0
    assert "no better than its mean" in sentence


def test_lag_and_error_models_with_one_rmse_account_for_the_same_share(project):
    (lag, _), (error, sentence) = (find_model_claim(project, name, ModelFit) for name in ("lag", "error"))
    assert project.query_value("SELECT r2 FROM model_comparison WHERE model = 'error'") < 0.05
    assert error.centered_r2 == pytest.approx(compute_centered_r2(project, "error"))
    assert error.centered_r2 == pytest.approx(lag.centered_r2, abs=0.02) and "neighbors' values" in sentence


def test_a_quadratic_s_direction_is_that_of_its_average_slope(project):
    _, sentence = find_model_claim(project, "quadratic", EffectDirections)
    assert (
        project.query_value("SELECT estimate FROM coefficients WHERE model = 'quadratic' AND term = 'log(income)'") < 0
    )
    share = project.query_value("SELECT avg((ln(income) > 2.66)::INTEGER) FROM tracts")
    assert f"curved rises with income (on average, and in {share:.0%} of places)" in sentence


def test_a_durbin_model_s_direction_is_that_of_its_total_impact(project):
    finding, sentence = find_model_claim(project, "durbin", EffectDirections)
    assert project.query_value("SELECT estimate FROM coefficients WHERE model = 'durbin' AND term = 'x'") > 0
    assert "spillover falls with x" in sentence and finding.effects[0].slope.value == pytest.approx(-2 / 0.7, rel=0.1)


def test_a_spatially_smooth_placebo_seldom_gets_a_direction():
    random, classical_count, stated_count = np.random.default_rng(1), 0, 0
    for _ in range(60):
        frame = pd.DataFrame({name: simulate_smooth_field(random) for name in ("y", "placebo")}, GRID.index)
        tables = fit_model(frame, "y ~ placebo", weights=WEIGHTS).tables
        effects = tables["marginal_effects"].assign(region="town", vintage=2020, model="placebo")
        classical_count += tables["coefficients"]["p_value"].iloc[1] < 0.05
        stated_count += len(find_effect_directions(convert_to_records(effects), Outcome("y", "y", False)).effects)
    # With a true rate of 5%, more than 7 of 60 has a probability of 1%.
    assert classical_count > 20 and stated_count <= 7


def test_a_poisson_gwr_is_not_compared_with_ols_by_aic(project):
    assert project.query_value("SELECT count(DISTINCT likelihood) FROM model_comparison WHERE model = 'mixed'") == 2
    section = read_page(project, "town/2020.html").find("h2", string="Model: Mixed").parent
    assert "By AIC" not in section.text and "Likelihood" in [heading.text for heading in section("th")]


def test_tobit_is_quoted_for_a_censored_outcome(project):
    finding, sentence = find_model_claim(project, "censored", EffectDirections)
    assert sentence.startswith("By Tobit regression") and "median home value rises with x" in sentence
    assert finding.effects[0].slope.low < 200_000 < finding.effects[0].slope.high


def test_a_count_model_shows_its_rate_ratio_and_maps_its_smoothed_rates(project):
    page = build_pages(project)["town/2020.html"]
    ratios = next(table for table in list_tables(page) if "Rate ratio" in table.frame).frame
    assert len(ratios) == 2 and ((ratios["95% low"] < 1.5) & (ratios["95% high"] > 1.5)).all()
    rates = project.sql("FROM smoothed_rates").set_index("geoid").loc[page.maps["ids"]]
    layer = page.maps["layers"][page.maps["initial_layer"]]
    assert layer["unit"] == "per 100 Residents" and layer["values"] == pytest.approx(100 * rates["rate"], rel=1e-3)
    [classes] = [layer for layer in page.maps["layers"] if layer["title"].startswith("Probability")]
    is_high = ["higher" in classes["legend"][code][1] for code in classes["codes"]]
    assert is_high == (rates["exceedance_probability"] >= 0.95).tolist()
    assert f"above the region's in {sum(is_high)} of {N}" in read_page(project, "town/2020.html").text


def test_the_page_explains_censoring_and_missing_totals(project):
    text = read_page(project, "town/2020.html").text
    share = project.query_value("SELECT avg((median_value > 2000000)::INTEGER) FROM tracts")
    assert f"In {share:.1%} of the places, median home value is top- or bottom-coded" in text
    assert re.search("The region has no total for [^.]*“Injuries”[^.]*, because the project's files do not say", text)


def test_every_finding_s_query_returns_rows(demo, demo_pages):
    tables = [table for page in demo_pages.values() for table in list_tables(page) if "Query" in table.frame]
    queries = [query for table in tables for text in table.frame["Query"] for query in text.split("; ")]
    assert len(tables) == len(demo_pages) - 1
    with open_warehouse(demo.path / "warehouse.duckdb") as connection:
        assert all(len(connection.sql(query)) for query in queries)


def test_code_names_appear_only_in_the_sources_section(demo):
    for name in ("simulated_city/2020.html", "simulated_city/over-time.html", "index.html"):
        page = read_page(demo, name)
        for heading in page("h2", string="Sources and versions"):
            heading.parent.decompose()
        text = " ".join(element.text for element in page.select("h1, h2, h3, h4, li, th, td, figcaption, main p"))
        assert not re.findall(r"\b(?:pct|median|theil|home|estimate)_\w+|\bols\b|\bB\d{5}_", text), name


def test_the_profile_has_the_region_s_estimate_and_margin(demo, demo_pages):
    query = "FROM area_estimates WHERE area_set = 'region' AND vintage = 2020 AND variable = 'pct_college'"
    [row] = demo.sql(query).to_dict("records")
    cells = demo_pages["simulated_city/2020.html"].profile.frame.set_index("Indicator")
    expected = [f"{row['estimate']:.1f}%", f"±{row['moe']:.1f}"]
    assert cells.loc["Bachelor's degree or higher (%)", ["Simulated City", "Margin"]].tolist() == expected


def test_a_corrected_coefficient_is_shown_with_its_interval(demo, demo_pages):
    [table] = [table for table in list_tables(demo_pages["simulated_city/2020.html"]) if "corrected" in table.title]
    columns = "estimate_corrected, corrected_low, corrected_high"
    expected = demo.sql(f"SELECT {columns} FROM coefficients WHERE vintage = 2020").dropna()
    np.testing.assert_array_equal(table.frame[["Corrected", "95% low", "95% high"]], expected)


def test_the_demo_s_changes_are_listed_by_q_value_and_the_map_opens_on_the_headline(demo, demo_pages):
    page = demo_pages["simulated_city/over-time.html"]
    period = "from_vintage = 2010 AND vintage = 2020 AND q_value < 0.1"
    counts = demo.sql(f"SELECT variable, count(*) AS n FROM change WHERE {period} GROUP BY 1 ORDER BY n DESC")
    assert counts["variable"][0] == "median_structure_age"
    table = list_tables(page)[0]
    assert set(table.csv_frame["variable"]) == {counts["variable"][1]}
    assert page.maps["layers"][page.maps["initial_layer"]]["title"].startswith(table.title.partition(":")[0])
    [headline] = [text for text in page.sections[0].findings if "widespread" in text]
    assert headline.startswith("Apart from variables that depend on the vintage")
    assert sum(map(int, re.search(r"rose in (\d+) and fell in (\d+)", headline).groups())) == counts["n"][1]
    assert table.csv_frame["q_value"].is_monotonic_increasing
    top = table.csv_frame.iloc[0]
    panel = demo.sql(f"FROM panel WHERE geoid = '{top['id']}' AND variable = '{top['variable']}'").set_index("vintage")
    assert top[["from_estimate", "estimate"]].tolist() == panel.loc[[2010, 2020], "estimate"].tolist()
    assert top[["from_estimate_moe", "estimate_moe"]].tolist() == panel.loc[[2010, 2020], "moe"].tolist()


def test_a_pair_of_vintages_that_is_not_stored_gets_the_same_layer_as_a_stored_one(demo, demo_pages, monkeypatch):
    def select_layers(page):
        return {layer["title"]: layer for layer in page.maps["layers"] if layer["group"] == "Change, 2010 to 2015"}

    monkeypatch.setattr(change_maps, "list_vintage_pairs", lambda years: [])
    name = "simulated_city/over-time.html"
    with open_warehouse(demo.path / "warehouse.duckdb") as connection:
        assert select_layers(create_page_builders(connection, [name])[name]()) == select_layers(demo_pages[name]) != {}


def test_the_demo_s_page_over_time_states_its_exclusions_and_the_moves_of_survey_noise(demo):
    page = read_page(demo, "simulated_city/over-time.html")
    assert demo.query_value("SELECT count(*) FROM exclusions WHERE asset = 'transitions/moves'") > 0
    assert "No row was left out" not in page.text and page.find("td", string="Transitions: Moves")
    assert "survey noise alone would move" in page.find(id="findings").text


def test_the_index_has_a_finding_for_each_analysis_and_for_change(demo, demo_pages):
    assets = demo.sql("SELECT DISTINCT asset FROM lineage WHERE contains(asset, '/') AND asset NOT LIKE 'weights/%'")
    assert sum(bool(section.findings) for section in demo_pages["index.html"].sections[1:]) == len(assets) + 1
    change = next(section for section in demo_pages["index.html"].sections if section.title == "Change in areas")
    expected = demo_pages["simulated_city/over-time.html"].sections[0].findings[0]
    assert change.findings == [f"Simulated City. {expected}"]


PANEL_CONFIG = """
report = true
regions.east = { files = "east_{vintage}.parquet", id = "id", vintages = [2015, 2020] }
regions.west = { files = "west.parquet", id = "id", vintages = [2020] }
include = ["total_population"]
segregation.brackets = "B19001"
models.value.formula = "x ~ median_income"
panel_models.value = { formula = "y ~ x", regions = ["east"] }
"""


@pytest.fixture(scope="module")
def panel_project(tmp_path_factory):
    """Two regions. In `east`, the first tract is split in 2020, and its population triples."""
    directory, random = ProjectDirectory(tmp_path_factory.mktemp("panel")).write(PANEL_CONFIG), np.random.default_rng(2)
    for name, sorting in {"east_2015": 0.5, "east_2020": 1.5, "west": 0.5}.items():
        shapes = build_grid(6, 6)
        if name == "east_2020":
            left, bottom, right, top = shapes.iloc[0].bounds
            halves = shapely.box([left, left + 500], bottom, [left + 500, right], top)
            shapes = pd.concat([gpd.GeoSeries(halves, ["a", "b"], shapes.crs), shapes.iloc[1:]])
        wealth = np.linspace(-1, 1, len(shapes))
        columns = {"id": shapes.index, "B01003_001E": np.where(shapes.index.isin(["a", "b"]), 3000, 2000)}
        columns |= {"B01003_001M": 100, "B19013_001E": 60_000 + 20_000 * wealth, "B19013_001M": 5000}
        columns["x"] = wealth + random.normal(0, 0.1, len(shapes))
        columns["y"] = 2 * columns["x"] + random.normal(0, 0.01, len(shapes))
        for line, level in enumerate(np.linspace(-1, 1, 16), 2):
            columns[f"B19001_{line:03d}E"] = np.round(200 * np.exp(sorting * level * wealth))
            columns[f"B19001_{line:03d}M"] = 20
        gpd.GeoDataFrame(columns, shapes.index, geometry=shapes).to_parquet(
            directory.path / f"{name}.parquet", index=False
        )
    directory.run()
    return directory


@pytest.fixture(scope="module")
def panel_pages(panel_project):
    return build_pages(panel_project)


def test_redrawn_tracts_show_the_test_of_their_comparison_area(panel_pages):
    page = panel_pages["east/over-time.html"]
    layer = page.maps["layers"][page.maps["initial_layer"]]
    notes = {geoid: note for geoid, note in zip(page.maps["ids"], layer["notes"], strict=True) if note}
    margin = f"±{100 * np.sqrt(3):.0f}"
    assert notes == dict.fromkeys("ab", f"Redrawn. Its comparison area, a: +4,000 {margin}, significant")
    [row] = list_tables(page)[0].frame.to_numpy().tolist()
    assert row == ["Redrawn places with a", "2,000 ±100", "6,000 ±141", f"+4,000 {margin}", "<\N{NO-BREAK SPACE}0.001"]
    assert "comparison" in [area_set["name"] for area_set in page.maps["area_sets"]]


def test_income_segregation_is_stated_and_ranked_without_listing_its_brackets(panel_project, panel_pages):
    query = "SELECT value_corrected FROM segregation WHERE region = 'east' AND vintage = 2020"
    page = read_page(panel_project, "east/2020.html")
    assert f"(rank-order H {panel_project.query_value(query):.3f}, 90% interval" in page.find(id="findings").text
    assert not [heading for heading in page(["h3", "h4"]) if "B19001" in heading.text]
    index_text = read_page(panel_project, "index.html").find(id="findings").text
    assert "In 2020, income segregation is estimated highest in East" in index_text
    [ranking] = [table.frame for table in list_tables(panel_pages["index.html"]) if table.title == "Ranking"]
    assert ranking["Region"].tolist() == ["East", "West"] and ranking["90% low"].notna().all()


def test_coefficients_on_money_are_compared_in_the_latest_dollars(panel_project, panel_pages):
    query = "SELECT estimate FROM coefficients WHERE region = 'east' AND term = 'median_income' ORDER BY vintage"
    expected = panel_project.sql(query)["estimate"] * [PRICE_INDEX[2015] / PRICE_INDEX[2020], 1]
    [section] = [section for section in panel_pages["east/over-time.html"].sections if section.title == "Model: Value"]
    [figure] = section.subsections[0].figures
    assert figure.spec["data"][0]["y"] == pytest.approx(expected.tolist(), rel=1e-3)
    assert figure.caption == "Ordinary least squares. In 2020 dollars."


def test_a_panel_model_has_its_own_coefficients_and_no_direction(panel_pages):
    sections = {section.title: section for section in panel_pages["east/over-time.html"].sections}
    section = sections["Model across vintages: Value"]
    [row] = section.subsections[0].tables[0].frame.to_dict("records")
    assert (row["Method"], row["Term"]) == ("Least squares with fixed effects", "x")
    assert row["95% low"] < row["Estimate"] == pytest.approx(2, abs=0.1)
    assert "no direction is claimed" in section.findings[0]
    assert section.title in [section.title for section in panel_pages["index.html"].sections]


def test_each_page_lists_only_the_exclusions_of_the_steps_that_its_version_covers(demo, demo_pages):
    def list_analyses(name):
        [table] = [table for table in list_tables(demo_pages[name]) if table.title == "By analysis and reason"]
        return {analysis.partition(":")[0] for analysis in table.frame["Analysis"]}

    assert demo.query_value("SELECT count(*) FROM exclusions WHERE vintage = 2020 AND asset LIKE 'transitions/%'")
    assert "Transitions" in list_analyses("simulated_city/over-time.html") - list_analyses("simulated_city/2020.html")


def test_a_clustering_outdates_the_page_over_time_only_if_its_variables_change(demo, tmp_path):
    with duckdb.connect(shutil.copy(demo.path / "warehouse.duckdb", tmp_path)) as connection:

        def list_changed_pages(assignment):
            before = compute_page_versions(connection)
            connection.execute(f"UPDATE lineage SET {assignment} WHERE asset LIKE 'clusters/%' AND vintage = 2020")
            return [name for name, version in compute_page_versions(connection).items() if version != before[name]]

        assert list_changed_pages("run_id = 'new'") == ["simulated_city/2020.html", "index.html"]
        assert list_changed_pages("input_variables = '[]'") == ["simulated_city/over-time.html"]


def test_a_verification_changes_the_page_s_version_and_adds_its_line(panel_project, tmp_path):
    with duckdb.connect(shutil.copy(panel_project.path / "warehouse.duckdb", tmp_path)) as connection:
        before = compute_page_versions(connection)
        columns = "region, vintage, asset, reference, quantity, passed"
        connection.execute(f"INSERT INTO verification ({columns}) VALUES ('west', 2020, 'm', 'spreg 1', 'rho', true)")
        after = compute_page_versions(connection)
        assert [name for name in after if after[name] != before[name]] == [
            "west/2020.html",
            "index.html",
        ]
        [build_page] = create_page_builders(connection, ["west/2020.html"]).values()
        assert "recomputed independently with spreg 1: all 1 agree" in build_page().render_html()
