"""The keys of models, descriptions and weights, as a user writes them."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from tests.support.helpers import ProjectDirectory, build_grid
from tests.support.regression_data import FRAME, GLOBAL_ESTIMATORS, simulate_varying_slopes
from tractline.config.project import parse_config
from tractline.errors import TractlineError
from tractline.methods import Regimes, describe, fit_model, spatial_weights

REGION = '[regions.town]\nfiles = "town.gpkg"\nid = "code"\nvintages = [2020]\n'
MODEL = REGION + '[models.m]\nformula = "y ~ a + b"\n'
TOWN = build_grid(14, 14).to_frame().join(FRAME).assign(people=np.arange(196)).rename_axis("code")
STUDY = f"""{REGION}
[points]
hall = [-74.95, 36.2]
[weights.band]
kind = "distance"
km = 2.1
[describe.all]
variables = ["y", "a", "log(people)", "lag(a)"]
components = true
hot_spots = ["y", "lag(a)"]
[clusters.types]
variables = ["noise"]
k = 2
[models.every]
formula = "y ~ a + b + log(people) + km_to_hall"
estimators = {GLOBAL_ESTIMATORS}
weights = "band"
where = "people >= 4 or people == 0"
lagged = "a"
standard_errors = "hc3"
ridge = {{ penalty = 0.25 }}
pcr = {{ components = 2 }}
[models.by_type]
formula = "y ~ a + b"
estimators = ["ols", "lag"]
regimes = {{ clusters = "types" }}
nested = "y ~ a"
"""


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    directory = ProjectDirectory(tmp_path_factory.mktemp("town")).write(STUDY)
    TOWN.to_file(directory.path / "town.gpkg")
    directory.run()
    return directory


def assert_same_rows(stored, frame):
    numbers = frame.select_dtypes("number").columns
    np.testing.assert_allclose(stored[numbers].astype(float), frame[numbers], rtol=1e-6, atol=1e-9)


def test_every_estimator_stores_what_the_library_gives(town):
    distances = town.sql("SELECT geoid, km_to_hall FROM tracts").set_index("geoid")
    keys = {"where": "people >= 4", "lagged": ["a"], "standard_errors": "hc3"}
    options = {"ridge": {"penalty": 0.25}, "pcr": {"components": 2}}
    formula, weights = "y ~ a + b + log(people) + km_to_hall", spatial_weights(TOWN, km=2.1)
    model = fit_model(TOWN.join(distances), formula, weights, GLOBAL_ESTIMATORS, options=options, **keys)
    for table in model.tables.keys() - {"neighbors", "exclusions"}:
        assert_same_rows(town.sql(f"FROM {table} WHERE model = 'every'"), model.tables[table])
    assert town.sql("FROM model_comparison WHERE model = 'every'")["estimator"].tolist() == GLOBAL_ESTIMATORS
    reasons = town.sql("SELECT reason FROM exclusions WHERE analysis = 'every' ORDER BY geoid")["reason"]
    assert reasons.tolist() == ["log(people) is undefined"] + 3 * ["it does not meet people >= 4 or people == 0"]
    assert "are classical, not hc3" in town.query_value("SELECT string_agg(note) FROM notes")


def test_a_named_point_gives_a_distance_in_kilometers(town):
    [hall] = gpd.points_from_xy([-74.95], [36.2], crs=4326).to_crs(TOWN.crs)
    # UTM's scale factor is 0.9996 at the central meridian.
    expected = TOWN.centroid.distance(hall) / 0.9996 / 1000
    np.testing.assert_allclose(town.sql("SELECT km_to_hall FROM tracts ORDER BY geoid").squeeze(), expected, atol=1e-4)


def test_regimes_follow_a_clustering(town):
    labels = town.sql("FROM clusters").set_index("geoid")["cluster"]
    model = fit_model(TOWN, "y ~ a + b", estimators=["ols", "lag"], regimes=Regimes(labels), nested="y ~ a")
    for table in ("coefficients", "model_tests"):
        assert_same_rows(town.sql(f"FROM {table} WHERE model = 'by_type'"), model.tables[table])
    stored = town.sql("FROM residuals WHERE model = 'by_type' AND estimator = 'lag'").set_index("geoid")["regime"]
    pd.testing.assert_series_equal(stored, labels.astype(str), check_names=False)
    assert "rho" in str(model)


def test_a_description_stores_what_the_library_gives(town):
    actual = describe(TOWN, ["y", "a", "log(people)", "lag(a)"], components=True, hot_spots=["y", "lag(a)"])
    assert len(actual.tables) == 8
    for table, rows in actual.tables.items():
        assert_same_rows(town.sql(f"FROM {table} WHERE analysis = 'all'"), rows)
    assert town.query_value("SELECT count(*) FROM hot_spots WHERE label = 'hot spot'") > 0


def test_a_model_that_cannot_be_fitted_is_named_and_a_changed_gal_file_is_read_again(directory):
    TOWN.iloc[:4].to_file(directory.path / "town.gpkg")
    edges = "4\nt00000 1\nt0000{}\nt00001 1\nt00000\nt00002 1\nt00003\nt00003 1\nt00002\n"
    (directory.path / "links.gal").write_text(edges.format(1))
    message = directory.write(MODEL + '[weights.listed]\nkind = "gal"\nfile = "links.gal"').run_failing()
    assert "models/m" in message and "there are only 4 rows, and the model has 3 terms" in message
    directory.edit("y ~ a + b", "y ~ a").run()
    (directory.path / "links.gal").write_text(edges.format(2))
    directory.run()
    assert (
        directory.query_value("SELECT neighbor FROM neighbors WHERE weights = 'listed' AND geoid = 't00000'")
        == "t00002"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ridge = { penalty = 1 }", "models.m.ridge: this key is for ridge"),
        ('lagged = "a"', "models.m.lagged: this key is for slx, durbin, durbin_error"),
        ('estimators = "lasso"\nregimes = "kind"', "lasso cannot pool regimes"),
        ('regimes = { clusters = "types" }', 'models.m.regimes: unknown clusters "types"'),
        ('regimes = { fit = "separate" }', "give either by"),
        ('regimes = "quantiles(a, 0.6, 0.3)"', "rising shares"),
        ('where = "a >"', "models.m.where: cannot read"),
        ("scenarios.up.set = { y = 1 }", 'models.m.scenarios.up.set: no predictor of the formula reads "y"'),
        ('estimators = "pcr"\npcr = { components = 2, variance = 0.5 }', "either components or variance"),
        ('[describe.d]\nvariables = "a"\nhot_spots = "b"', 'describe.d.hot_spots: "b" is not among variables'),
        ('[weights.w]\nkind = "distance"', "weights.w.km: say how far"),
        ('[weights.w]\nkind = "gal"', "weights.w.file: name the GAL file"),
        ('[weights.w]\nkind = "rook"\nsymmetric = true', 'only kind = "knn" takes symmetric'),
    ],
)
def test_an_invalid_key_is_reported_when_the_project_file_is_parsed(text, message):
    with pytest.raises(TractlineError) as error:
        parse_config(MODEL + text)
    assert message in str(error.value)


def test_the_outcome_is_traced_through_derived_variables(directory):
    FRAME.assign(lon=np.linspace(-97, -96, len(FRAME)), lat=32 + FRAME["b"] / 9).to_csv(
        directory.path / "points.csv", index_label="GEOID"
    )
    models = {"upstream": ("twice", "y"), "downstream": ("y", "twice"), "unrelated": ("twice", "b")}
    directory.write(
        '[regions.points]\nfiles = "points.csv"\ncoordinates = ["lon", "lat"]\nvintages = [2019]\n'
        '[variables]\ntwice = "2 * y"\n'
        + "".join(
            f'[models.{n}]\nformula = "{y} ~ a"\nregimes = "quantiles({by}, 2)"\n' for n, (y, by) in models.items()
        )
    ).run()
    assert directory.sql("SELECT DISTINCT model FROM model_tests WHERE test = 'chow' AND p_value >= 0")[
        "model"
    ].tolist() == ["unrelated"]


def test_regimes_from_local_coefficients_follow_the_planted_slope_and_get_no_p_value(directory):
    simulate_varying_slopes(300).rename_axis("id").to_file(directory.path / "a.gpkg")
    directory.write("""
        regions.a = { files = "a.gpkg", id = "id", vintages = [2000] }
        models.local = { formula = "y ~ a + b", estimators = ["gwr", "mgwr"] }
        clusters.slopes = { model = "local", variables = ["a"], k = 2 }
        models.split = { formula = "y ~ a + b", regimes = { clusters = "slopes" } }
    """).run()
    east = directory.sql("SELECT avg(east) FROM clusters JOIN tracts USING (geoid) GROUP BY cluster ORDER BY 1")
    assert np.diff(east.iloc[:, 0])[0] > 0.35
    tests = directory.sql("FROM model_tests WHERE model = 'split' AND against = 'no regimes'")
    assert len(tests) and tests["p_value"].isna().all() and tests["note"].notna().all()
    inputs = directory.sql("SELECT asset, input_versions FROM lineage").set_index("asset")["input_versions"]
    assert "models/local" in inputs["clusters/slopes"] and "clusters/slopes" in inputs["models/split"]
    assert directory.query_value("SELECT count(*) FROM local_coefficients") == 2 * 3 * 300
    assert (
        directory.query_value("SELECT count(*) FROM model_statistics WHERE model = 'local' AND statistic = 'moran_i'")
        == 2
    )
