"""Projects on places and ZCTAs, whose GEOIDs hold no county."""

import pandas as pd
import pytest

from tests.support.simulated_state import ZCTAS, build_box, build_shapes, serve_state
from tractline.config.project import parse_config
from tractline.config.regions import Region
from tractline.errors import TractlineError
from tractline.readers.tables import read_user_table

PROJECT = """report = true
vintages = [2019, 2024]
include = ["total_population", "median_income", "visits"]
regions.a = {{ state = "DE", geography = "{geography}", files = "visits.csv" }}
segregation.groups = ["white", "black"]
describe.income.variables = ["median_income"]
"""


def test_places_have_totals_and_change_and_no_counties(directory, empty_service):
    service = serve_state(empty_service)
    (directory.path / "visits.csv").write_text("GEOID,visits\n1021200,5\n1067310,7\n1050800,1\n1001400,2\n1001500,3\n")
    directory.write(PROJECT.format(geography="place")).run()
    assert directory.sql("SELECT DISTINCT area_set FROM area_estimates")["area_set"].tolist() == ["region"]
    total = directory.query_value(
        "SELECT estimate FROM area_estimates WHERE vintage = 2024 AND variable = 'total_population'"
    )
    assert total == service.places[2024]["B01003_001E"].sum()
    assert directory.query_value("SELECT count(moe) FROM change WHERE variable = 'median_income'") == 5
    assert directory.query_value("SELECT visits FROM tracts WHERE geoid = '1067310'") == 7


def test_zctas_are_never_read_as_counties(directory, empty_service):
    service = serve_state(empty_service)
    redrawn = ZCTAS | {"19902": build_box(1.5, 3), "19903": build_box(3, 6)}
    service.add_zcta_boundaries(build_shapes(redrawn, ["geometry"]), 2020)
    (directory.path / "visits.csv").write_text("GEOID,visits\n10001,5\n19901,7\n19902,1\n19903,2\n")
    directory.write(PROJECT.format(geography="zcta")).run()
    assert "county" not in directory.sql("FROM areas")["area_set"].tolist()
    totals = "FROM area_estimates WHERE area_set = 'region' AND vintage = 2024 AND variable = 'total_population'"
    assert directory.query_value(f"SELECT estimate {totals}") == service.zctas[2024]["B01003_001E"].drop("21620").sum()
    neighbors = directory.sql("FROM neighbors WHERE vintage = 2024 AND geoid = '10001'")["neighbor"]
    assert sorted(neighbors) == ["19901", "19902"]
    tested = directory.sql("FROM change WHERE variable = 'total_population' AND moe IS NOT NULL")["geoid"]
    assert sorted(tested) == ["10001", "19901"]
    assert directory.query_value("SELECT visits FROM tracts WHERE geoid = '19901'") == 7
    assert "ZIP code areas" in (directory.path / "reports/a/2024.html").read_text()


def test_zip_codes_in_a_file_regain_their_zeros_and_are_not_recoded_as_counties(tmp_path):
    (tmp_path / "a.csv").write_text("zip,county,visits\n601,Kent,1\n2134,Kent,2\n46113,Kent,3\n46102,Kent,4\n")
    region, ids = Region(state="IN", geography="zcta", files="a.csv", id="zip"), ["00601", "02134", "46102"]
    columns = read_user_table(tmp_path, region, 2024, None, lambda _: pd.Index(ids)).columns
    assert columns["visits"].to_dict() == {"00601": 1, "02134": 2, "46113": 3, "46102": 4}
    assert set(columns["county"]) == {"Kent"}


@pytest.mark.parametrize("geography", ["zcta", "place"])
@pytest.mark.parametrize(
    "section",
    [
        'include = ["county"]',
        'models.a.formula = "median_rent ~ pct_college + C(state())"',
        'segregation = { groups = ["white", "black"], within = "county" }',
    ],
)
def test_the_county_and_state_of_a_row_are_rejected(geography, section):
    with pytest.raises(TractlineError, match=f'is read from GEOIDs .* geography is "{geography}"'):
        parse_config(f'vintages = 2024\n{section}\nregions.a = {{ state = "DE", geography = "{geography}" }}')
