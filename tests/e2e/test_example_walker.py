"""examples/walker, downloaded from a fake server that serves the available part of the book's data."""

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from tests.support.fake_census import FakeCensusServer
from tests.support.published import assert_reproduced, copy_example, get_fit_figures, read_published_figures
from tests.support.verification import assert_verified
from tractline.methods import measure_segregation

GROUPS = {"B03002_003E": "white", "B03002_004E": "black", "B03002_006E": "asian", "B03002_012E": "hispanic"}
COUNTIES = dict(
    zip(
        ["085", "113", "121", "139", "231", "251", "257", "367", "397", "439", "497"],
        ["Collin", "Dallas", "Denton", "Ellis", "Hunt", "Johnson", "Kaufman", "Parker", "Rockwall", "Tarrant", "Wise"],
        strict=True,
    )
)
PREDICTORS = "B25018_001 DP03_0062 DP02_0068P DP02_0094P DP05_0077P B01002_001 B25037_001 DP04_0046P"


def with_empty_margins(estimates):
    return estimates.assign(**{f"{name[:-1]}M": np.nan for name in estimates if name != "NAME"})


def read_metros(data):
    return json.loads((data / "published/california_urban/expected.json").read_text())["county_based_reference"]


def serve_california(service, data):
    """Serve the real counts. The urban areas' boundaries are unavailable, so their counties substitute for them."""
    source = data / "published/california_urban"
    counts = pd.read_parquet(source / "race_2019.parquet").set_index("GEOID")[list(GROUPS)]
    service.tables[2019] = with_empty_margins(counts.assign(NAME="A tract, A County, California"))
    tracts = gpd.read_parquet(source / "tracts_2010.parquet")[["GEOID", "geometry"]].to_crs("EPSG:4269")
    service.add_boundaries(tracts, 2019)
    names = {
        code: f"{metro['near_urban_area']}, CA" for metro in read_metros(data)["values"] for code in metro["counties"]
    }
    areas = tracts.set_geometry(tracts.make_valid()).dissolve(tracts["GEOID"].str[:5].map(names).rename("NAME10"))
    service.add_shapes("GENZ2019/shp/cb_2019_us_ua10_500k", areas.reset_index())


def serve_dallas_fort_worth(service, data):
    """Serve the draft's tracts instead of the book's.

    Only the principal components of its ten predictors were saved. Eight of them are served under the predictors'
    codes; with population and density they span the same space, and so give the same fit.
    """
    tracts = gpd.read_parquet(data / "published/dallas_fort_worth/tracts_2019.parquet").set_index("GEOID")
    table = pd.DataFrame({f"{code}E": 50 + tracts[f"PC{n}"] for n, code in enumerate(PREDICTORS.split(), 1)})
    table["B25037_001E"] += 1930
    table["B25077_001E"], table["B01003_001E"] = tracts["B25077_001E"], tracts["B01001_001E"]
    table["NAME"] = [f"A tract, {COUNTIES[geoid[2:5]]} County, Texas" for geoid in tracts.index]
    service.tables[2020] = with_empty_margins(table)
    # The draft's areas are in the state plane, on slightly different boundaries. Its components determine them.
    area, known = tracts.to_crs("EPSG:32138").area, tracts.filter(like="PC").dropna().assign(constant=1.0)
    density = known @ np.linalg.lstsq(known, (tracts["B01001_001E"] / area)[known.index])[0]
    area.update(tracts["B01001_001E"] / density)
    service.add_boundaries(tracts[["geometry"]].assign(ALAND=area).dropna(subset="geometry").reset_index(), 2020)


@pytest.fixture(scope="module")
def walker(data, tmp_path_factory):
    with FakeCensusServer() as service, pytest.MonkeyPatch.context() as patch:
        serve_california(service, data)
        serve_dallas_fort_worth(service, data)
        service.set_environment(patch)
        directory = copy_example(tmp_path_factory, "walker")
        directory.run()
    return directory


def test_california_s_counts_are_the_book_s_and_its_indices_equal_the_reference(walker, data):
    counts = walker.sql("SELECT geoid, white, black, asian, hispanic FROM tracts").set_index("geoid").stack()
    actual = {f"{geoid}.{group}": count for (geoid, group), count in counts.items()}
    assert_reproduced(data / "published/california_urban", {"table_8_1": actual})
    indices = walker.sql("FROM segregation WHERE analysis = 'segregation'")
    values, all_groups = indices.set_index(["area", "measure", "groups"])["value"].to_dict(), ",".join(GROUPS.values())
    keys = {"D_white_hispanic": ("dissimilarity", "white,hispanic"), "M": ("mutual_information", all_groups)}
    assert indices["area"].nunique() == len(read_metros(data)["values"]) == 6
    for metro in read_metros(data)["values"]:
        for name, key in (keys | {"H": ("theil_h", all_groups)}).items():
            assert values[f"{metro['near_urban_area']}, CA", *key] == pytest.approx(metro[name], abs=1e-9)
    # As in the book, Los Angeles is more diverse some way out than at its core.
    curve = walker.sql("FROM diversity_gradient ORDER BY distance")["entropy"]
    assert curve.max() > curve[0] + 0.05


def test_walker_s_local_scores_follow_from_the_mix_of_his_los_angeles(walker, data):
    source = data / "published/california_urban"
    ids = [name[3:] for name in read_published_figures(source)["los_angeles"] if name.startswith("ls.")]
    rows = walker.sql("FROM tracts").set_index("geoid").loc[ids, list(GROUPS.values())]
    # The urban area's boundary is unavailable, so one row represents the rest of it.
    shares = json.loads((source / "expected.json").read_text())["local_score_consistency"]["fitted_shares"]
    rows.loc["rest"] = 1e7 * pd.Series(shares) - rows.sum()
    scores = measure_segregation(rows, list(rows)).local.set_index("geoid")["score"]
    assert_reproduced(source, {"los_angeles": scores.add_prefix("ls.")})


def test_dallas_fort_worth_gives_the_global_models_of_the_draft(walker, data):
    ols = get_fit_figures(walker, "full")
    actual = {"n": ols["n"], "ols.residual_moran_variance_randomisation": ols["moran_variance"]}
    actual |= {f"ols.residual_{name}": ols[name] for name in ("moran_i", "moran_z")}
    actual |= {f"lm.{kind}{side}": ols[f"{kind}lm_{side}"] for kind in ("", "robust_") for side in ("lag", "error")}
    # The density that the draft prints is checked on the tract's boundary, not on the area recovered from it.
    source, tract = data / "published/dallas_fort_worth", "48085030100"
    plane = gpd.read_parquet(source / "tracts_2019.parquet").set_index("GEOID").to_crs("EPSG:32138").area / 1e6
    population = walker.query_value(f"SELECT pop_density * area_km2 FROM tracts WHERE geoid = '{tract}'")
    actual[f"pop_density.{tract}"] = population / plane[tract]
    for estimator, parameter in [("ols", ""), ("lag", "rho"), ("error", "lambda"), ("durbin", "rho")]:
        fit = get_fit_figures(walker, "full", estimator)
        fit |= {parameter: fit.get(f"coef/{parameter}"), f"{parameter}_se": fit.get(f"se/{parameter}")}
        actual |= {f"{estimator}.{name}": value for name, value in fit.items()}
    assert_reproduced(source, {"draft": actual})
    assert set(walker.sql("FROM model_comparison WHERE model = 'full'")["suggested"]) == {"error"}


def test_every_analysis_of_dallas_fort_worth_uses_the_same_tracts(walker):
    counts = walker.sql("SELECT clustering, count(*), sum(tracts) FROM cluster_summaries GROUP BY 1")
    assert counts.set_index("clustering").T.to_dict("list") == {"types": [6, 1253], "territories": [8, 1253]}
    assert set(walker.sql("SELECT n FROM model_comparison UNION SELECT n FROM summaries")["n"]) == {1253}


def test_the_peers_verify_the_results(walker):
    assert_verified(walker, "queen", "ols", "lag", "error", "durbin", "gwr", "kmeans")
