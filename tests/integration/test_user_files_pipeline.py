"""The user's files through `tractline run`."""

import numpy as np
import pandas as pd
import pytest

from tests.support.helpers import simulate_state
from tests.support.user_files import write_boundaries
from tractline.census.dollars import PRICE_INDEX


def test_an_ambiguous_column_stops_the_run_only_while_it_is_used_and_undeclared(directory):
    rng, geoids = np.random.default_rng(0), [f"42101{number:04d}00" for number in range(1, 17)]
    share, rank, y = rng.integers(6, 99, 16), rng.uniform(0, 1, 16).round(4), rng.normal(size=16).round(4)
    columns = {"FIPS": geoids, "y": y, "rank": [-999, *rank[1:]], "change": [-999, *range(-7, 8)]}
    columns["share"] = [*(f"{value}%" for value in share[:-1]), "<5%"]
    pd.DataFrame(columns).to_csv(directory.path / "a.csv", index=False)
    write_boundaries(directory.path / "b.geojson", geoids)
    directory.write("""
        vintages = 2019
        models.m.formula = "y ~ rank + share + change"
        regions.r = { files = "a.csv", boundaries = "b.geojson" }
    """)
    assert 'missing_values = ["<5%"]' in directory.run_failing()
    directory.edit('files = "a.csv"', 'files = "a.csv", missing_values = "<5%"')
    assert "change holds -999 among other negative values" in directory.run_failing()
    directory.edit(" + change", "").run()
    expected = np.linalg.lstsq(np.column_stack([np.ones(16), rank, share])[1:-1], y[1:-1])[0]
    actual = directory.sql("SELECT term, estimate FROM coefficients").set_index("term")["estimate"]
    assert actual[["Intercept", "rank", "share"]].tolist() == pytest.approx(expected)


def test_files_of_one_year_are_filled_and_joined_to_each_vintage_without_change(directory, service):
    geoids = sorted(simulate_state(2020)[0].index)
    (directory.path / "sales.csv").write_text(f"GEOID,year,price,COUNTY\n{geoids[0]},2020,300000,Kent\n")
    (directory.path / "visits.csv").write_text(f"GEOID,visits,fee\n{geoids[0]},3,10\n{geoids[1]},4,20\n")
    directory.write("""
        vintages = [2015, 2020]
        dollars = 2021
        money = ["price", "fee"]
        include = ["total_population", "county"]
        variables.visit_rate = "visits / total_population"
        regions.r = { state = "DE", files = ["sales.csv", { path = "visits.csv", fill_absent = 0 }] }
    """).run()
    rows = directory.sql(f"SELECT price, fee, county FROM tracts WHERE geoid = '{geoids[0]}'")
    price = pytest.approx(300_000 * PRICE_INDEX[2021] / PRICE_INDEX[2020])
    assert rows.to_numpy().tolist() == [[price, 10, geoids[0][:5]]] * 2
    assert directory.sql("SELECT count(*) - count(visits), sum(visits) FROM tracts").iloc[0].tolist() == [0, 14]
    assert set(directory.sql("SELECT variable FROM change")["variable"]) == {"total_population"}
    assert directory.sql("SELECT DISTINCT vintage FROM panel WHERE variable = 'price'")["vintage"].tolist() == [2020]
    assert directory.query_value("SELECT count(dollar_year) FROM variables WHERE variable = 'fee'") == 0
    assert (
        directory.query_value("SELECT count(*) FROM notes WHERE note LIKE 'visits.csv: matched 2 of its 2 rows%'") == 2
    )


def test_a_join_to_the_acs_reports_its_unmatched_rows(directory, service):
    geoids = sorted(simulate_state(2020)[0].index)
    (directory.path / "a.csv").write_text(f"GEOID,visits\n{geoids[0]},3\n24001000100,4\n")
    directory.write('vintages = 2020\nregions.r = { state = "DE", files = "a.csv" }').run()
    notes = " ".join(directory.sql("SELECT note FROM notes")["note"])
    assert f"match 1 of the region's {len(geoids):,} rows" in notes and "Left out 1 row of your files" in notes
