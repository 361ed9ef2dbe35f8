"""examples/sparks, on counties rebuilt from public statistics, compared with R's fits to the same rows."""

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import connected_components

from tests.support.published import assert_differs, copy_example, get_fit_figures, query_pairs, read_published_figures
from tests.support.verification import assert_verified

SHARES = ["ppersonspo", "p65plus", "pblack_1", "phisp"]


@pytest.fixture(scope="module")
def counties(data, tmp_path_factory):
    """Run the example, with more models for R's clusters and for the units of R's fits."""
    terms = " + ".join([*(f"scale({share})" for share in SHARES), "rural"])
    scaled = 'estimators = ["ols", "lag"]\nformula = "scale(rate) ~ {}"'.format
    models = {
        "lag_by_formula": scaled(f"C(migration) + C(migration):({terms})") + f'\nnested = "scale(rate) ~ {terms}"',
        **{f"lag_{group}": scaled(terms) + f'\nwhere = "migration == {group}"' for group in (1, 2, 3)},
        **{
            f"each_{by}_cluster": f'formula = "rate ~ {terms}"\nregimes = {{ by = "{by}", fit = "separate" }}'
            for by in ("coef", "attribute")
        },
    }
    more = "".join(f'[models.{name}]\nweights = "two"\n{text}\n' for name, text in models.items())
    source, directory = data / "published/southern_counties", copy_example(tmp_path_factory, "sparks", more)
    rows = gpd.read_file(source / "southern_counties.shp").rename(columns={"pmoved1yr": "p5yrinmig"})
    r_results = pd.read_csv(source / "reference_by_county.csv")
    # R locates a county at the centroid of its largest ring.
    rows = rows.set_geometry(gpd.points_from_xy(r_results["x"], r_results["y"], crs=rows.crs))
    rows.assign(coef=r_results["coef_cluster"], attribute=r_results["attribute_cluster"]).to_file(
        directory.path / "data/counties.shp"
    )
    directory.run()
    return directory


@pytest.fixture(scope="module")
def reference(data):
    return json.loads((data / "published/southern_counties/reference.json").read_text())["models"]


NAMES = {"Intercept": "(Intercept)"} | {f"scale({share})": share for share in SHARES}
MIGRATION = {"1": "mig_low", "2": "mig_mid", "3": "mig_high"}
STATES = {code: f"STATE{code}" for code in ("05", "22", "35", "40", "48")}


def assert_matches(actual, expected, tolerance=1e-6):
    assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=tolerance, abs=0)


def get_pooled_figures(directory, model, estimator, labels):
    """Return each regime's slopes, and its intercept as a difference from the first regime's, as R does."""
    actual = get_fit_figures(directory, model, estimator)
    fits = {label: get_fit_figures(directory, model, estimator, regime, NAMES) for regime, label in labels.items()}
    first = next(iter(fits.values()))
    for label, fit in fits.items():
        actual |= {name.replace("/", f"/{label}:"): value for name, value in fit.items() if "/" in name}
        actual[f"coef/{label}"] = fit["coef/(Intercept)"] - first["coef/(Intercept)"]
        if estimator == "ols":
            actual[f"se/{label}"] = np.hypot(fit["se/(Intercept)"], first["se/(Intercept)"])
    return actual | {name: first[name] for name in ("coef/(Intercept)", "se/(Intercept)")}


def get_lag_figures(directory, model, actual, regime=None):
    scope = f"analysis = '{model}'" if actual["n"] < 501 else "weights = 'two' AND analysis IS NULL"
    edges = directory.sql(f"SELECT geoid, neighbor FROM neighbors WHERE {scope}")
    if regime:
        subset = directory.sql(f"SELECT geoid FROM residuals WHERE model = '{model}' AND regime = '{regime}'")
        edges = edges[edges["geoid"].isin(subset["geoid"])]
    return actual | {
        "rho": actual["coef/rho"],
        "rho_se": actual["se/rho"],
        "lr": actual["likelihood_ratio"],
        "aic_ols": get_fit_figures(directory, model, regime=regime)["aic"],
        "links": len(edges) / 2,
        "components": connected_components(pd.crosstab(edges["geoid"], edges["neighbor"]).to_numpy())[0],
    }


def test_southern_counties_ols_and_pooled_regimes_equal_r(counties, reference):
    assert_matches(get_fit_figures(counties, "ols", names=NAMES), reference["ols"])
    fits = {"state": get_pooled_figures(counties, "states", "ols", STATES)}
    fits["migration"] = get_pooled_figures(counties, "migration", "ols", MIGRATION)
    columns = "df, sum_of_squares AS ss, statistic AS f, p_value AS p"
    for model, name in [("states", "state"), ("migration", "migration"), ("each_state", "state")]:
        assert_matches(fits[name], reference[f"ols_{name}_regimes"])
        test = counties.sql(f"SELECT {columns} FROM model_tests WHERE model = '{model}' AND test = 'f'").iloc[0]
        assert_matches(test, reference[f"anova_ols_vs_{name}"])
    # These two are not nested, so Tractline gives no test. Their sums of squares give the publication's ratio.
    ss, df = (fits["migration"][name] - fits["state"][name] for name in ("rss", "df_resid"))
    expected = {name: reference["anova_migration_vs_state"][name] for name in ("ss", "df", "f")}
    assert_matches({"ss": ss, "df": df, "f": ss / df / fits["state"]["sigma2"]}, expected)


@pytest.mark.parametrize(
    ("by", "regimes"), [("state", list(STATES)), ("coef_cluster", "1234"), ("attribute_cluster", "1234")]
)
def test_southern_counties_regimes_fitted_separately_equal_r(counties, reference, by, regimes):
    for regime in regimes:
        assert_matches(
            get_fit_figures(counties, f"each_{by}", regime=regime, names=NAMES), reference[f"ols_{by}_{regime}"]
        )
    dropped = counties.query_value(
        f"SELECT count(*) FROM notes WHERE asset = 'models/each_{by}' AND note LIKE 'rural is%'"
    )
    assert dropped == (4 if by == "attribute_cluster" else 0)


def test_southern_counties_lag_models_equal_spatialreg(counties, reference):
    for model, name in [("lag", "lag"), *((f"lag_{n}", f"lag_migration_{MIGRATION[n][4:]}") for n in "123")]:
        actual = get_lag_figures(counties, model, get_fit_figures(counties, model, "lag", names=NAMES))
        assert_matches(actual, reference[name], 1e-4)
    # Regimes that are fitted separately keep the units of the whole map, which leaves these figures as they are.
    for regime, label in MIGRATION.items():
        actual = get_lag_figures(
            counties, "lag_separate", get_fit_figures(counties, "lag_separate", "lag", regime), regime
        )
        scale_invariant = ("n", "rho", "rho_se", "lr", "wald", "lm_residual", "links", "components")
        assert_matches(actual, {name: reference[f"lag_migration_{label[4:]}"][name] for name in scale_invariant}, 1e-4)
    by_formula = get_fit_figures(counties, "lag_by_formula", "lag")
    actual = get_pooled_figures(counties, "lag_pooled", "lag", MIGRATION)
    actual |= {f"se/{MIGRATION[group]}": by_formula[f"se/C(migration)[T.{group}]"] for group in "23"}
    assert_matches(get_lag_figures(counties, "lag_pooled", actual), reference["lag_migration_regimes"], 1e-4)
    ratios = counties.sql("FROM model_tests WHERE estimator = 'lag' AND test = 'likelihood_ratio' AND df = 12")
    assert sorted(ratios["model"]) == ["lag_by_formula", "lag_pooled"]
    np.testing.assert_allclose(ratios["statistic"], reference["lag_vs_lag_migration_regimes"]["lr"], rtol=1e-4)


def test_southern_counties_gwr_equals_spgwr(counties, reference, data):
    local = pd.read_csv(data / "published/southern_counties/reference_by_county.csv")

    def query_rows(table):
        return counties.sql(f"FROM {table} WHERE model = 'fixed'")

    coefficients = query_rows("local_coefficients")
    for column, name in [("estimate", "fixed_coef"), ("std_error", "fixed_se")]:
        wide = coefficients.pivot(index="geoid", columns="term", values=column)[[*NAMES, "rural"]]
        np.testing.assert_allclose(wide, local.filter(like=name), rtol=1e-6)
    np.testing.assert_allclose(query_rows("local_fits")["local_r2"], local["fixed_local_r2"], rtol=1e-6)
    expected, actual = reference["gwr_fixed"], get_fit_figures(counties, "fixed", "gwr")
    names = {"effective_parameters": "trace_S", "effective_parameters_residual": "enp_residual", "sigma": "sigma_model"}
    for name in [*names, "sigma_residual", "aicc", "rss", "r2"]:
        assert actual[name] == pytest.approx(expected[names.get(name, name)], rel=1e-6)
    terms = [*NAMES.values(), "rural"]
    keys = ["BFC02", "BFC99", "F1", "F2", *(f"F3/{term}" for term in terms)]
    for key, row in zip(keys, query_rows("local_tests").itertuples(), strict=True):
        assert (row.statistic, row.df_residual) == pytest.approx((expected[f"{key}/f"], expected[f"{key}/df2"]), 1e-6)
        # spgwr squares only a diagonal for the other two.
        if key in ("BFC02", "F1", "F2"):
            assert row.df == pytest.approx(expected[f"{key}/df1"], rel=1e-5)
            # spgwr's p-values assume independent errors, and these are autocorrelated.
            assert np.isnan(row.p_value) and "autocorrelated" in row.note
    assert query_rows("local_terms")["q1"].tolist() == pytest.approx([expected[f"q1/{term}"] for term in terms])


def test_the_documented_differences_from_the_publication_hold(counties, data):
    published = read_published_figures(data / "published/southern_counties")
    fixed = published["gwr_fixed"]
    assert_differs(
        "R2 of least squares and of the fixed GWR",
        [published["ols"]["r2"]["published"], fixed["r2"]["published"]],
        [get_fit_figures(counties, "ols")["r2"], get_fit_figures(counties, "fixed", "gwr")["r2"]],
    )
    df = counties.sql("SELECT df FROM local_tests WHERE model = 'fixed' AND test = 'bfc99'")["df"]
    assert_differs("Degrees of freedom of the BFC99 test", fixed["BFC99/df1"]["published"], df)
    sizes = query_pairs(counties, "SELECT cluster, tracts FROM cluster_summaries WHERE clustering = 'attributes'")
    published_sizes = sorted((published["ward_attributes"][f"size/{n}"]["published"] for n in sizes), reverse=True)
    assert_differs("Sizes of the clusters of attributes", published_sizes, list(sizes.values()))
    assert counties.query_value("SELECT count(DISTINCT regime) FROM coefficients WHERE model = 'by_slopes'") == 4


def test_the_peers_verify_the_results(counties):
    assert_verified(counties, "knn", "ols", "lag", "gwr")
