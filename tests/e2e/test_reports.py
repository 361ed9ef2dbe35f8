"""The reports of a study that has every kind of analysis."""

import re
import subprocess
import sys

import dagster as dg
import duckdb
import numpy as np
import pandas as pd
import pytest

import tractline
from tests.support.browser import CHROMIUM, open_browser_tab, open_report
from tests.support.dagster_runs import STUDY as ACS_CONFIG
from tests.support.dagster_runs import materialize
from tests.support.town import MARKUP, MINIMAL_CONFIG, create_town_project, read_page, read_page_data, write_town
from tractline.report import colors, comparisons
from tractline.report.formatting import Noun, format_number, infer_noun
from tractline.report.labels import Labels
from tractline.report.page import Section
from tractline.report.predictions import predict_conditional_mean, predict_leave_one_out
from tractline.report.quality import _add_reliability
from tractline.report.records import convert_to_records
from tractline.report.rows import RowReader

WHITE_SHARE = "White, of both groups (%)"
OLS, GWR = "ordinary least squares", "geographically weighted regression"


def get_page_mtimes(directory):
    reports = directory.path / "reports"
    return {str(path.relative_to(reports)): path.stat().st_mtime_ns for path in reports.rglob("*") if path.is_file()}


def test_a_report_has_its_findings_sections_and_figures(project):
    page = read_page(project, "town/2020.html")
    headings = [heading.text for heading in page("h2")]
    assert headings[:2] == ["Findings", "Profile"] and headings[-2:] == ["Data quality", "Sources and versions"]
    dissimilarity = project.query_value(
        "SELECT value_corrected FROM segregation WHERE vintage = 2020 AND measure = 'dissimilarity'"
    )
    findings = page.find(id="findings").text
    assert f"dissimilarity {dissimilarity:.2f}" in findings and "81 tracts" in findings
    assert (
        "y rises with the percentage of “White, of both groups”" in findings
        and "y is missing" in page.text
        and "not endorsed" in page.footer.text
    )
    assert {title.text for title in page("h4")} >= {
        *(
            "y",
            WHITE_SHARE,
            MARKUP,
            "Distribution",
            "Distribution of the log",
            "Correlations",
            "Variance explained",
            "Loadings",
        ),
        *("Scores on component 1", "Hot spots: y", "Neighbor graph: Queen", f"Residuals of {OLS}"),
        *("Moran scatterplot", f"Intercept and {WHITE_SHARE}"),
        *("Against the fitted values", "Cross-validated against observed", "Correlogram", "Regimes"),
        *("Bandwidth search", f"{WHITE_SHARE}, by {GWR}", f"Local R\N{SUPERSCRIPT TWO} of {GWR}"),
        *("Local segregation", "Diversity gradient", "Information trace (Kullback-Leibler)", "Information graph"),
        *("Spectrum of the graph", "Clusters", "Profiles", "Dendrogram", "On the first two components"),
        f"Fixed effects of band, by {OLS}",
    }
    assert {title.text for title in read_page(project, "town/over-time.html")("h4")} >= {
        *("Group shares", "Theil's H", "What changed the mutual information", "Spatial against temporal"),
        *(f"{WHITE_SHARE}, 2010 to 2020", "Clusters in 2010", "2010 to 2020"),
    }
    assert {link["href"] for link in read_page(project, "index.html").table("a")} == get_page_mtimes(project).keys() - {
        "index.html"
    }


def test_maps_hold_the_warehouse_s_values_in_matching_colors(project):
    maps = read_page_data(read_page(project, "town/2020.html"))["maps"]
    layers = {layer["title"]: layer for layer in maps["layers"]}

    def get_labels(title):
        return [layers[title]["legend"][code][1] for code in layers[title]["codes"]]

    tracts = (
        project.sql("SELECT * EXCLUDE geometry FROM tracts WHERE vintage = 2020").set_index("geoid").loc[maps["ids"]]
    )
    assert layers[WHITE_SHARE]["values"] == pytest.approx(tracts["pct_white"].tolist(), abs=0.01)
    assert layers[WHITE_SHARE]["margins"] == pytest.approx(tracts["pct_white_moe"].tolist(), abs=0.01)
    assert [label == "no data" for label in get_labels("y")] == tracts["y"].isna().tolist()
    residuals = layers[f"Residuals of {OLS}"]
    for value, code in zip(residuals["values"][:80], residuals["codes"], strict=False):
        assert (residuals["legend"][code][0] in colors.DIVERGING[:3]) == (value < 0)
    local = project.sql("FROM local_coefficients WHERE vintage = 2020").query("term == @MARKUP")
    assert get_labels(f"{MARKUP}, by {GWR}").count("not significant") == (~local["significant"]).sum() > 0
    assert np.divide(maps["size"], maps["km"]) == pytest.approx([9, 9], rel=0.01)


def test_the_moran_scatterplot_s_slope_is_moran_s_i_although_a_description_shares_the_model_s_name(project):
    figure = (
        read_page(project, "town/2020.html")
        .find("h3", string=f"Residuals of {GWR}")
        .find_next("h4", string="Moran scatterplot")
    )
    moran = project.query_value("SELECT moran_i FROM model_comparison WHERE vintage = 2020 AND estimator = 'gwr'")
    assert float(re.search(r"slope is (\S+)\.", figure.find_parent("figure").figcaption.text)[1]) == pytest.approx(
        moran, rel=0.01
    )


def test_cross_validated_predictions_equal_fits_without_each_tract(project):
    rows = "WHERE vintage = 2020 AND model = 'value' AND estimator = 'ols'"
    statistics = convert_to_records(project.sql(f"FROM model_statistics {rows}"))
    actual = predict_leave_one_out(project.sql(f"FROM residuals {rows}"), statistics)
    tracts = tractline.read("tracts", project.path, vintage=2020).set_index("geoid").loc[actual.index]
    x, y = np.c_[np.ones(80), tracts[["pct_white", MARKUP]]], np.log(tracts["y"].to_numpy())
    refits = [x[row] @ np.linalg.lstsq(np.delete(x, row, 0), np.delete(y, row))[0] for row in range(80)]
    np.testing.assert_allclose(actual, refits)


def test_exact_variables_alone_get_no_table_of_survey_error():
    connection = duckdb.connect()
    connection.sql("CREATE TABLE estimates AS FROM (VALUES ('km', 3, 0, 0, '')) t(variable, estimate, moe, cv, flag)")
    _add_reliability(section := Section(""), RowReader(connection, "true"), Labels({}, Noun("tract", "tracts")))
    assert not section.subsections


def test_gwr_s_cross_validated_error_is_its_cv_score(project):
    heading = read_page(project, "town/2020.html").find("h3", string=f"Residuals of {GWR}")
    caption = heading.find_next("h4", string="Cross-validated against observed").find_parent("figure").figcaption.text
    score = project.query_value("SELECT value FROM model_statistics WHERE vintage = 2020 AND statistic = 'cv'")
    assert caption == f"Each tract is predicted by a fit without it. RMSE {format_number(score**0.5)}."


@pytest.mark.parametrize(("estimator", "parameter"), [("lag", "rho"), ("error", "lambda")])
def test_a_spatial_model_predicts_each_tract_by_its_mean_given_the_others(project, estimator, parameter):
    rows = f"WHERE vintage = 2020 AND model = 'value' AND estimator = '{estimator}'"
    fit, terms = project.sql(f"FROM residuals {rows}"), project.sql(f"FROM coefficients {rows}")
    edges = project.sql("FROM neighbors WHERE vintage = 2020 AND asset = 'models/value'")
    actual = predict_conditional_mean(fit, convert_to_records(terms[terms["term"] == parameter]), edges)
    tracts = tractline.read("tracts", project.path, vintage=2020).set_index("geoid").loc[actual.index]
    w = edges.pivot(index="geoid", columns="neighbor", values="weight").fillna(0).loc[actual.index, actual.index]
    *slopes, rho = terms["estimate"]
    multiplier = np.linalg.inv(np.eye(80) - rho * w.to_numpy())
    mean, covariance = np.c_[np.ones(80), tracts[["pct_white", MARKUP]]] @ slopes, multiplier @ multiplier.T
    mean = multiplier @ mean if estimator == "lag" else mean
    for row, others in enumerate(~np.eye(80, dtype=bool)):
        weights = np.linalg.solve(covariance[others][:, others], (fit["observed"] - mean)[others])
        assert actual.iloc[row] == pytest.approx(mean[row] + covariance[row, others] @ weights)
    assert read_page(project, "town/2020.html").text.count("predicted from the others' outcomes") == 2


@pytest.mark.parametrize(
    ("ids", "pulled", "plural"),
    [
        (["48113000100"], False, "tracts"),
        (["481130001001"], False, "block groups"),
        (["13001", "13003", "13005", "13510"], False, "counties"),
        (["51510", "51520"], True, "counties"),
        (["10001", "10002", "10003", "10004"], False, "places"),
        (["a", "48113000100"], False, "places"),
    ],
)
def test_the_geographic_unit_is_inferred_from_identifiers(ids, pulled, plural):
    assert infer_noun(pd.Index(ids), pulled=pulled).plural == plural


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_chromium_shows_every_page_with_no_error_and_no_request(project):
    with open_browser_tab(390, 800) as (tab, problems):
        for name in ("index.html", "town/over-time.html", "town/2020.html"):
            open_report(tab, project.path / "reports" / name)
            assert tab.locator("figure").count() == tab.locator("figure:has(canvas, svg)").count() > 0
            assert tab.evaluate("document.documentElement.scrollWidth") <= 390 and not tab.locator("img").count()
        assert tab.locator("svg text", has_text="<img src=x").count()
        tab.select_option("#layer", label=WHITE_SHARE)
        tab.hover("#map")
        [(value, margin)] = project.sql(
            "SELECT pct_white, pct_white_moe FROM tracts WHERE vintage = 2020 AND geoid = '10001004000'"
        ).to_numpy()
        name, displayed, *_ = tab.inner_text("#tooltip").splitlines()
        assert name == f"{MARKUP} (10001004000)"
        assert [*map(float, displayed.removeprefix(f"{WHITE_SHARE}: ").split(" ± "))] == pytest.approx(
            [value, margin], abs=0.01
        )
        tab.select_option("#layer", label="Clusters")
        assert tab.inner_text("#legend").startswith("1: ")
        assert problems == []


def test_only_the_reports_whose_results_changed_are_written(tmp_path, monkeypatch):
    directory = create_town_project(
        tmp_path,
        MINIMAL_CONFIG.replace("2020] }", '2020] }\nregions.b = { files = "town_2010.parquet", vintages = [2010] }'),
    )
    directory.run()
    first = get_page_mtimes(directory)
    assert first.keys() == {"index.html", "b/2010.html", "town/2010.html", "town/2020.html", "town/over-time.html"}
    assert "Running" not in directory.run() and get_page_mtimes(directory) == first

    (directory.path / "reports/b/2010.html").unlink()
    (directory.path / "reports/user_file.txt").write_text("kept")
    write_town(directory, 2020, seed=1)
    directory.run()
    assert [name for name, time in get_page_mtimes(directory).items() if time == first.get(name)] == ["town/2010.html"]
    assert "b/2010.html" in get_page_mtimes(directory)

    directory.write(MINIMAL_CONFIG.replace("2010, ", ""))
    with monkeypatch.context() as patch:
        patch.setattr(comparisons, "query_indices", lambda rows: open(tmp_path / "absent"))  # noqa: PTH123, SIM115
        assert re.search(r"cannot write .*index.html: .*absent", directory.run_failing())
    assert directory.query_value("SELECT count(*) FROM tracts") == 81 and get_page_mtimes(directory).keys() == {
        "town/2020.html",
        "user_file.txt",
    }
    directory.run()
    assert get_page_mtimes(directory).keys() == {"index.html", "town/2020.html", "user_file.txt"}


def test_page_builders_are_not_imported_when_reports_are_disabled(tmp_path):
    directory = create_town_project(tmp_path, MINIMAL_CONFIG.replace("true", "false").replace("2010, ", ""))
    command = [sys.executable, "-X", "importtime", "-m", "tractline", "run"]
    log = subprocess.run(command, cwd=directory.path, capture_output=True, text=True, check=True).stderr
    assert "tractline.assets" in log and not (tmp_path / "reports").exists()
    assert set(re.findall(r"tractline\.report\.(\w+)", log)) <= {"directory", "links"}


def test_a_run_in_the_ui_shows_headlines_and_lineage_back_to_acs_lines_and_writes_reports(directory, service):
    directory.write("report = true" + ACS_CONFIG)
    result = materialize(directory, "delaware|2020")
    displayed = {
        event.asset_key.to_user_string(): event.materialization.metadata
        for event in result.get_asset_materialization_events()
    }
    model = displayed["models/value"]
    assert re.fullmatch(r"http://.*/delaware/2020\.html", model["report"].value)
    assert "2016 to 2020" in read_page(directory, "delaware/2020.html").header.text
    assert model["ols r2"].value == float(f"{directory.query_value('SELECT r2 FROM model_comparison'):.3g}")
    assert displayed["clusters/types"]["k"] == dg.MetadataValue.int(3)
    assert r"| median\_rooms |" in model["first rows of coefficients"].value

    def get_sources(asset, column):
        lineage = displayed[asset]["dagster/column_lineage"].value.deps_by_column[column]
        return {f"{item.asset_key.to_user_string()}.{item.column_name}" for item in lineage}

    assert {"tracts.median_value", "tracts.pct_white"} <= get_sources("models/value", "estimate")
    assert "rate_ratio" not in model["dagster/column_lineage"].value.deps_by_column
    assert get_sources("tracts", "median_value") == {"acs.B25077_001E"}
    assert get_sources("tracts", "median_value_moe") == {"acs.B25077_001E", "acs.B25077_001M"}
    assert r"| median\_value | B25077\_001E |" in model["column lineage"].value
    output = directory.invoke_command("explain", "tracts.median_value").output
    assert "B25077_001: pulled from the Census Bureau" in output and "source: http" in output
