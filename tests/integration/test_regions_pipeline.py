"""Every segregation measure and clustering method, through `tractline run`, on a disconnected map."""

import geopandas as gpd
import numpy as np
import pytest
import shapely

from tests.support.helpers import ProjectDirectory, build_grid
from tractline.config.project import parse_config
from tractline.errors import TractlineError

REGION = """
[regions.town]
files = "town.gpkg"
id = "tract"
vintages = [2020]
[points]
hall = [-75, 36.15]
"""
ANALYSES = """
[segregation]
groups = ["a", "b", "c"]
within = "side"
gradient = ["km_to_hall", "minutes"]
radii_km = [0.5, 3]
divergences = ["kl", "cumulative"]
spectrum = true
weights = "rook"
[clusters.types]
method = "ward"
variables = ["median_income", "minutes"]
where = "total_population > 0"
components = 0.9
k = [2, 5]
[clusters.territories]
method = "skater"
variables = ["median_income", "minutes"]
k = 4
min_population = 8000
[clusters.mixes]
method = "information"
variables = ["a", "b", "c"]
k = 2
"""


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    """Two banks of a river, with an empty tract and one whose count is missing."""
    shapes, column = build_grid(13, 8), np.tile(np.arange(13), 8)
    counts = np.where(column[:, None] < 4, [100, 800, 50], [800, 100, 50]) + np.random.default_rng(0).random((104, 3))
    counts[20], counts[50, 1] = 0, np.nan
    columns = dict(zip("abc", counts.T, strict=True)) | dict(tract=shapes.index, total_population=np.nansum(counts, 1))
    columns |= dict(side=np.where(column < 8, "west", "east"), minutes=column * 3.0, median_income=counts[:, 0] * 90)
    directory = ProjectDirectory(tmp_path_factory.mktemp("town"))
    gpd.GeoDataFrame(columns, geometry=shapes.to_numpy(), crs=shapes.crs)[column != 8].to_file(
        directory.path / "town.gpkg"
    )
    directory.write(REGION + ANALYSES).run()
    return directory


def test_the_stored_parts_add_up_to_m(town):
    overall = "FROM segregation WHERE area IS NULL AND radius_km IS NULL"
    m = town.query_value(f"SELECT value {overall} AND measure = 'mutual_information'")
    for query in [
        f"SELECT sum(value) {overall} AND measure LIKE 'mutual_information_%n'",
        "SELECT sum(score * population_share) FROM local_segregation",
        "SELECT sum(loss) FROM cluster_merges WHERE clustering = 'mixes'",
        "SELECT kept + lost FROM cluster_fit WHERE clustering = 'mixes'",
    ]:
        assert town.query_value(query) == pytest.approx(m), query
    h = town.sql("SELECT value FROM segregation WHERE measure = 'theil_h' AND area IS NULL ORDER BY radius_km")["value"]
    assert h[1] < h[0] == pytest.approx(h[2])


def test_the_planted_border_shows_in_the_metric_the_spectrum_and_the_regions(town):
    steep = (
        "SELECT DISTINCT minutes / 3 FROM information_metric JOIN tracts USING (geoid) WHERE trace > 0.01 ORDER BY 1"
    )
    assert town.sql(steep).iloc[:, 0].tolist() == [3, 4]
    assert town.query_value("SELECT k FROM information_spectrum WHERE gap_rank = 1") == 2
    assert town.query_value("SELECT count(*) FROM information_graph WHERE distance > 0.1") == 8
    assert town.sql("SELECT label, tracts FROM cluster_summaries WHERE clustering = 'mixes'").to_numpy().tolist() == [
        ["84% a", 62],
        ["84% b", 32],
    ]
    assert town.query_value("SELECT count(DISTINCT variable) FROM diversity_gradient") == 2


def test_regions_meet_their_minimum_size_and_their_boundaries_cover_their_tracts(town):
    regions = town.sql("SELECT *, ST_AsText(geometry) wkt FROM cluster_summaries WHERE clustering = 'territories'")
    assert len(regions) == 4 and regions["population"].min() >= 8000
    areas = gpd.GeoSeries(shapely.from_wkt(regions["wkt"]), crs=4326).to_crs(32618).area / 1e6
    assert areas.tolist() == pytest.approx(regions["tracts"].tolist())
    assert town.query_value("SELECT count(geometry) FROM cluster_summaries WHERE clustering = 'types'") == 0
    assert town.query_value("SELECT k FROM cluster_fit WHERE clustering = 'types' AND chosen") == town.query_value(
        "SELECT max(cluster) FROM clusters WHERE clustering = 'types'"
    )


def test_what_was_excluded_and_what_was_joined_is_recorded(town):
    reasons = town.sql("SELECT reason FROM exclusions WHERE analysis = 'mixes' ORDER BY geoid")["reason"]
    assert reasons.tolist() == ["nobody is in these groups", "b is missing"]
    assert (
        town.query_value("SELECT reason FROM exclusions WHERE analysis = 'types'")
        == "it does not meet total_population > 0"
    )
    added = town.sql("SELECT analysis, count(*) FROM neighbors WHERE island GROUP BY 1")
    assert dict(added.to_numpy()) == {"segregation": 2, "territories": 2, "mixes": 2}
    assert town.query_value("SELECT count(*) FROM notes WHERE note LIKE 'Joined 2 connected components%'") == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("k = [2, 5]", "k = [5, 2]", "clusters.types.k: write a whole number, or the lowest and the highest"),
        ("k = [2, 5]", "k = 3\nmin_size = 4", "clusters.types.min_size: ward takes no min_size"),
        ("components = 0.9", "components = 0", "clusters.types.components: write a number of components"),
        ('variables = ["a", "b", "c"]', 'variables = "a"', "clusters.mixes.variables: information takes counts"),
        ('variables = ["a", "b", "c"]', 'groups = ["a", "b"]', 'List the groups under "variables"'),
        ("spectrum = true", "sigma = 5", "segregation.sigma: this has no effect without spectrum"),
        ('"kl"', '"euclid"', 'segregation.divergences: unknown divergence "euclid". Did you mean "euclidean"'),
        ('"rook"', '"rok"', 'unknown weights "rok"'),
    ],
)
def test_an_error_in_the_project_file_is_named(old, new, message):
    with pytest.raises(TractlineError, match=message):
        parse_config(REGION + ANALYSES.replace(old, new))
