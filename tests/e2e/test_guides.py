"""Each guide runs from its first block to its last, and gives the result that it describes."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from tests.support.helpers import ROOT, ProjectDirectory
from tests.support.manual import run_page
from tests.support.simulated_state import TRACTS, build_box, serve_state


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_guide(name, write_inputs=lambda: None):
    """Run a guide's blocks. A TOML block with a region replaces the project file, and any other is appended to it."""

    def write_section(code):
        write_inputs()
        with Path("tractline.toml").open("w" if "[regions." in code else "a") as file:
            file.write(f"\n{code}")

    namespace = run_page((ROOT / f"docs/guides/{name}.md").read_text(), write_section)
    return ProjectDirectory(Path.cwd()), namespace


def test_the_planner_gets_figures_for_each_district(empty_service):
    serve_state(empty_service)
    shapes = [build_box(0, 1.5), build_box(1.5, 3)]
    districts = gpd.GeoDataFrame({"district": ["West", "East"]}, geometry=shapes, crs="EPSG:4326")
    project, _ = run_guide("planner", lambda: districts.to_file("districts.geojson"))
    population = "SELECT sum(estimate) FROM area_estimates WHERE variable = 'total_population' AND area_set = "
    assert project.query_value(population + "'districts'") == pytest.approx(
        project.query_value("SELECT sum(total_population) FROM tracts")
    )
    assert project.query_value("SELECT count(significant) FROM area_change WHERE area_set = 'districts'") == 0
    assert "Districts" in pd.ExcelFile("districts.xlsx").sheet_names
    assert "Commute by transit, bicycle or on foot" in Path("reports/kent_county_de/2024.html").read_text()


def test_the_epidemiologist_finds_a_planted_high_rate(empty_service):
    population = serve_state(empty_service).tables[2024]["B01003_001E"][list(TRACTS)]
    planted_rates = pd.Series(50, population.index).mask(population.index == population.index[5], 150)
    counts = np.random.default_rng(0).poisson(planted_rates * 5 * population / 10_000)
    points = gpd.GeoSeries(list(TRACTS.values())).centroid.repeat(counts)
    visits = pd.DataFrame({"longitude": points.x, "latitude": points.y})
    visits["visit_date"] = [f"{2020 + index % 5}-03-14" for index in range(len(visits))]
    project, _ = run_guide("epidemiologist", lambda: visits.to_csv("visits.csv", index=False))
    rates = gpd.read_file("rates.gpkg").set_index("geoid")
    assert rates["observed"].sum() == len(visits)
    assert rates.loc[population.index[5], "low"] < 150 < rates.loc[population.index[5], "high"]
    assert (
        project.query_value("SELECT arg_max(geoid, exceedance_probability) FROM smoothed_rates") == population.index[5]
    )


def test_the_researcher_refits_the_model_from_the_export(demo, tmp_path):
    ProjectDirectory(tmp_path / "demo").copy_from(demo)
    project, namespace = run_guide("researcher")
    stored = project.sql("SELECT term, estimate FROM coefficients WHERE model = 'education' AND estimator = 'lag'")
    refitted = namespace["model"].coefficients.set_index("term")["estimate"]
    assert refitted[stored["term"]].tolist() == pytest.approx(stored["estimate"].tolist())
    comparison = project.sql("FROM model_comparison WHERE model = 'education'").set_index("estimator")
    assert set(comparison["suggested"]) == {"error"} and comparison.loc["error", "delta_aic"] == 0
    assert comparison.loc["lag", "delta_aic"] < 2
    assert project.query_value("SELECT count(*) FROM verification WHERE passed AND asset = 'models/education'") > 0


def test_the_data_engineer_delivers_every_vintage(empty_service):
    serve_state(empty_service, (2023, 2024))
    run_guide("data-engineer")
    tracts = gpd.read_parquet("delivery/tracts.parquet")
    assert tracts.groupby("vintage")["geoid"].nunique().to_dict() == {2023: len(TRACTS), 2024: len(TRACTS)}
    assert tracts["median_income_moe"].notna().all()
    assert not pd.read_parquet("delivery/variables.parquet").duplicated(["region", "vintage", "variable"]).any()
