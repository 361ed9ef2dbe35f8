"""The pipeline through `tractline run`, on the fake Census server."""

import json
import os
import signal
import subprocess
import sys
import threading

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from tests.support.dagster_runs import STUDY, publish_project
from tests.support.fake_census import KEY, FakeCensusServer, Response
from tests.support.helpers import ProjectDirectory, build_grid, serve_delaware
from tractline.assets.registry import build_plan
from tractline.config.project import load_project
from tractline.schemas.registry import WAREHOUSE_TABLES
from tractline.storage.store import PartitionStore


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    directory = ProjectDirectory(tmp_path_factory.mktemp("finished")).write(STUDY)
    with FakeCensusServer() as service, pytest.MonkeyPatch.context() as patch:
        serve_delaware(service).set_environment(patch)
        directory.run()
    return directory


def test_the_project_that_init_writes_runs(directory, service):
    directory.invoke_command("init")
    directory.edit('"TX"', '"DE"').edit('"Collin", "Dallas", "Denton", "Tarrant"', '"Kent", "New Castle"')
    output = directory.edit("[2019, 2023]", "[2015, 2020]").run()
    assert "segregation, home_value, types" in output and str(directory.path / "warehouse.duckdb") in output

    source = service.tables[2020].sort_index().astype(dict.fromkeys(service.tables[2020].columns[1:], float))
    tracts = directory.sql("SELECT * EXCLUDE geometry FROM tracts WHERE vintage = 2020 ORDER BY geoid").set_index(
        "geoid"
    )
    degrees = source[[f"B15002_0{line}E" for line in (15, 16, 17, 18, 32, 33, 34, 35)]].sum(axis=1)
    np.testing.assert_allclose(tracts["pct_college"], 100 * degrees / source["B15002_001E"])
    np.testing.assert_allclose(tracts["white_moe"], source["B03002_003M"])
    np.testing.assert_allclose(tracts["pop_density"], source["B01003_001E"] / tracts["area_km2"])
    assert tracts["median_value"].isna().sum() == (source["B25077_001E"] == -666666666).sum() > 0
    assert set(tracts.loc[source["B25037_001E"] == 0, "median_structure_age"]) == {2018 - 1939}
    assert tracts.select_dtypes("number").min().min() >= 0

    # No tract vanishes, and no table or column goes without its comment.
    excluded = directory.sql("SELECT analysis, count(*) n FROM exclusions WHERE vintage = 2020 GROUP BY 1").set_index(
        "analysis"
    )["n"]
    assert (
        directory.query_value("SELECT value FROM model_statistics WHERE vintage = 2020 AND statistic = 'n'")
        + excluded["home_value"]
        == 401
    )
    assert directory.query_value("SELECT count(*) FROM clusters WHERE vintage = 2020") + excluded["types"] == 401
    for catalog in ("duckdb_tables", "duckdb_columns"):
        comments = directory.sql(f"SELECT table_name, comment FROM {catalog}() WHERE NOT internal")
        assert (
            set(comments["table_name"]) == {table.name for table in WAREHOUSE_TABLES}
            and comments["comment"].str.len().min() > 5
        )
    assert directory.query_value("SELECT bool_and(passed) FROM checks")
    assert (
        directory.query_value("SELECT tags['storage_version'] FROM duckdb_databases() WHERE path NOT NULL") == "v1.5.0+"
    )
    assert (
        json.loads(directory.query_value("SELECT ST_CRS(geometry) FROM tracts WHERE geometry NOT NULL"))["id"]["code"]
        == 4326
    )

    lineage = directory.sql("FROM lineage WHERE vintage = 2020").set_index("asset")
    assert (
        json.loads(lineage.at["tracts", "input_versions"]) == lineage["data_version"][["acs", "boundaries"]].to_dict()
    )
    assert list(json.loads(lineage.at["boundaries", "sources"])) == [
        f"{service.url}/geo/tiger/GENZ2020/shp/cb_2020_10_tract_500k.zip"
    ]

    # The runs are in the UI's instance, and no file contains the key.
    with dg.DagsterInstance.from_config(str(directory.path / ".tractline/dagster")) as instance:
        assert instance.get_materialized_partitions(dg.AssetKey(["models", "home_value"])) == {
            "dallas|2015",
            "dallas|2020",
        }
        assert set(lineage["run_id"]) < set(instance.get_run_ids())
    assert KEY not in output and KEY not in lineage.to_csv()
    assert not [path for path in directory.path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_running_again_never_doubles_a_row_and_redoes_only_what_changed(directory, service, finished):
    directory.copy_from(finished)
    results, runs, requests = directory.hash_results(), directory.get_run_ids_by_asset(), len(service.requests)
    assert "unchanged" in directory.run() and directory.get_run_ids_by_asset().equals(runs)

    directory.run("--force")
    assert directory.hash_results() == results and len(service.requests) == requests
    assert not set(directory.get_run_ids_by_asset()) & set(runs)

    runs = directory.get_run_ids_by_asset()
    directory.edit("median_rooms +", "median_rooms + median_age +")
    assert "stale" in directory.invoke_command("status").output
    directory.run()
    assert set(runs.index[directory.get_run_ids_by_asset() != runs]) == {"acs", "tracts", "totals", "models/value"}

    service.tables[2020].loc[:, "B03002_004E"] += 5
    runs = directory.get_run_ids_by_asset()
    directory.run("--refresh")
    assert set(runs.index[directory.get_run_ids_by_asset() != runs]) == {
        "acs",
        "tracts",
        "totals",
        "segregation/segregation",
    }

    directory.write(STUDY.partition("[clusters")[0]).run()
    assert (
        directory.query_value("SELECT count(*) FROM clusters") == 0
        and "fresh" in directory.invoke_command("status").output
    )


def test_bad_input_gives_one_message_and_leaves_earlier_results(directory, service, finished, monkeypatch):
    directory.copy_from(finished)
    results, no_fault = directory.hash_results(), service.fault

    def assert_rejected(message, *arguments):
        stderr = directory.run_failing(*arguments)
        assert message in stderr and len(stderr.splitlines()) == 1 and KEY not in stderr
        assert directory.hash_results() == results and "failed" in directory.invoke_command("status").output
        directory.write(STUDY)
        service.fault = no_fault
        monkeypatch.setenv("CENSUS_API_KEY", KEY)

    monkeypatch.delenv("CENSUS_API_KEY")
    directory.edit("[2020]", "[2015, 2020]")
    assert_rejected("needs a key")
    monkeypatch.setenv("CENSUS_API_KEY", "wrong")
    assert_rejected("rejected the key", "--refresh")
    service.fault = lambda target, reply: Response(204) if "tract" in target else reply
    assert_rejected("no rows for county 001 of Delaware in 2020", "--refresh")
    service.fault = lambda target, reply: Response(200, reply.body[:-999]) if target.endswith(".zip") else reply
    assert_rejected("not a whole zip archive", "--refresh")
    directory.edit('"Kent"', '"Kant"')
    assert_rejected('unknown county "Kant". Did you mean "Kent"?')
    directory.edit('"003"', '"999"')
    assert_rejected("no rows for county 999 of Delaware")
    directory.edit("median_rooms", "B99999_001")
    assert_rejected('no variable "B99999_001"')
    directory.edit("[2020]", "[2020, 2031]")
    assert_rejected("delaware 2031, area: the Census API has no 2031 five-year ACS")

    valid_table = service.tables[2020].copy()
    service.tables[2020].loc["10001000100", "B03002_003E"] = 99999
    assert_rejected("a check failed, so nothing was stored: in tracts, pct_white is below 0 or above 100", "--refresh")
    assert directory.sql("SELECT asset, column_name FROM checks WHERE NOT passed").to_numpy().tolist() == [
        ["tracts", "pct_white"]
    ]

    # The invalid response was not cached, so a plain run recovers once the service does.
    service.tables[2020] = valid_table
    directory.run()
    assert directory.hash_results() == results and directory.query_value("SELECT bool_and(passed) FROM checks")


def test_a_table_of_nulls_is_rejected_but_a_suppressed_variable_fails_only_its_readers(directory, service):
    service.tables[2020]["B25018_001E"] = None
    assert "B25018_001 is empty in every row" in directory.write(STUDY).run_failing()
    assert not (directory.path / "warehouse.duckdb").exists()
    service.tables[2020]["B25018_001E"] = -666666666
    assert "models/value: only 0 of 401 rows" in directory.run_failing()
    assert directory.query_value("SELECT count(*) FROM clusters") == 399


def test_a_slow_run_does_not_publish_away_what_a_later_edit_added(directory, finished):
    earlier = load_project(directory.write(STUDY.partition("[segregation]")[0]).path)
    directory.copy_from(finished)
    PartitionStore(build_plan(earlier), earlier.config.partitions[0]).commit()
    publish_project(earlier)
    assert directory.query_value("SELECT count(*) FROM clusters") == 399 and "unchanged" in directory.run()


def test_ctrl_c_stops_every_partition_at_once(directory, service):
    arrived, release = threading.Event(), threading.Event()
    service.fault = lambda target, reply: arrived.set() or (release.wait(100) and None)
    directory.write(STUDY).edit("[2020]", "[2015, 2016, 2017, 2018, 2019, 2020]")
    command = [sys.executable, "-m", "tractline", "run"]
    with subprocess.Popen(
        command, cwd=directory.path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        assert arrived.wait(100)
        os.killpg(run.pid, signal.SIGINT)
        try:
            stderr = run.communicate(timeout=30)[1]
        except subprocess.TimeoutExpired:
            os.killpg(run.pid, signal.SIGKILL)
            raise
    release.set()
    assert run.returncode == 1 and "Traceback" not in stderr and len(service.requests) <= os.cpu_count(), stderr


def test_a_failed_analysis_holds_back_no_other_and_leaves_no_old_rows_beside_new_inputs(directory, service, finished):
    directory.copy_from(finished)
    clusters = directory.hash_results()["clusters"]
    assert (
        "clusters/types: only 399 of 401 rows can be used, and k is 500"
        in directory.edit("k = 3", "k = 500").run_failing()
    )
    assert directory.hash_results()["clusters"] == clusters
    assert "from an earlier run" in directory.query_value("SELECT note FROM notes WHERE asset = 'clusters/types'")
    assert json.loads(directory.query_value("SELECT settings FROM lineage WHERE asset = 'clusters/types'"))["k"] == 3

    before = directory.hash_results()["coefficients"]
    service.tables[2020].loc[:, "B03002_003E"] //= 2
    directory.run_failing("--refresh")
    assert (
        directory.hash_results()["coefficients"] != before
        and directory.query_value("SELECT count(*) FROM clusters") == 0
    )


def test_a_user_s_outcome_is_modeled_on_census_predictors(directory, service):
    source = service.tables[2020].query("B03002_001E > 0")
    share = 100 * source["B03002_003E"] / source["B03002_001E"]
    user_rows = pd.DataFrame({"asthma": 20 - 0.1 * share + np.random.default_rng(0).normal(0, 0.01, len(share))})
    user_rows = user_rows.assign(
        region=np.arange(len(user_rows)) % 2, Rate=1, rate=2, **{'a"; DROP TABLE tracts; --': "=1+1"}
    )
    user_rows.loc["24001000100"] = user_rows.iloc[0]
    user_rows.iloc[0, 0] = -666666666
    user_rows.sample(frac=1, random_state=0).to_csv(directory.path / "asthma.csv", index_label="GEOID")
    output = directory.write(
        'vintages = [2020]\n[regions.de]\nstate = "DE"\nfiles = ["asthma.csv"]\n'
        '[models.m]\nformula = "asthma ~ pct_white + region"'
    ).run()
    fitted = directory.sql("SELECT term, estimate FROM coefficients").set_index("term")["estimate"]
    assert fitted.to_dict() == pytest.approx({"Intercept": 20, "pct_white": -0.1, "region": 0}, abs=0.005)
    assert '"region" is stored as "region_2"' in output and '"rate" is stored as "rate_2"' in output
    assert directory.sql("SELECT max(Rate), max(rate_2), max(region_2) FROM tracts").to_numpy().tolist() == [[1, 2, 1]]
    assert directory.query_value("SELECT geoid FROM exclusions WHERE analysis = 'tracts'") == "24001000100"
    query = "SELECT max(COLUMNS('DROP')), -1 AS n FROM tracts"
    assert directory.invoke_command("sql", query, "--format", "csv").output.splitlines()[1] == "'=1+1,-1"
    assert list(json.loads(directory.invoke_command("sql", query, "--format", "json").output)[0].values()) == [
        "=1+1",
        -1,
    ]


def test_points_get_their_eight_nearest_and_text_and_numbers_share_a_column(directory):
    points = build_grid(5, 5).centroid.to_crs(4326).get_coordinates().set_axis(["lon", "lat"], axis=1)
    points = points.assign(y=np.random.default_rng(0).normal(size=25), code=1.5)
    points.to_csv(directory.path / "a.csv", index_label="id")
    points.assign(code="x").to_csv(directory.path / "b.csv", index_label="id")
    regions = (f'[regions.{name}]\nfiles = "{name}.csv"\nid = "id"\ncoordinates = ["lon", "lat"]\n' for name in "ab")
    output = directory.write(
        f'vintages = [2000]\n{"".join(regions)}[models.m]\nformula = "y ~ lon"\nregions = ["a"]'
    ).run()
    assert directory.sql("SELECT weights, count(*) FROM neighbors GROUP BY 1").to_numpy().tolist() == [
        ["nearest8", 400]
    ]
    assert directory.sql("SELECT DISTINCT code FROM tracts ORDER BY 1")["code"].tolist() == ["1.5", "x"]
    assert '"code" is text in another region' in output
    assert "points do not touch" in directory.edit('regions = ["a"]', 'weights = "queen"').run_failing("--region", "a")
    assert 'models.m.formula: unknown variable "lno"' in directory.edit("~ lon", "~ lno").run_failing("--region", "a")


def test_a_table_and_boundaries_that_do_not_match_are_rejected(directory):
    build_grid(4, 4).rename_axis("id").reset_index().to_file(directory.path / "b.gpkg")
    (directory.path / "a.csv").write_text("id,a\nt00001,1\nx,2\ny,3\n")
    directory.write('vintages = [2000]\n[regions.a]\nfiles = "a.csv"\nboundaries = "b.gpkg"\nid = "id"')
    assert "no geometry for 2 of 3 rows (x, y)" in directory.run_failing()


def test_an_interrupted_run_publishes_no_half_of_itself(directory, service, finished, monkeypatch):
    directory.copy_from(finished)
    results = directory.hash_results()
    service.tables[2020].loc[:, "B03002_003E"] //= 2

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("tractline.methods.regression.model.fit_model", interrupt)
        assert directory.invoke_command("run", "--refresh").exit_code != 0
    publish_project(load_project(directory.path))
    assert directory.hash_results() == results
    directory.run()
    assert directory.hash_results()["coefficients"] != results["coefficients"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--region", "delware"], 'Did you mean "delaware"?'), (["--vintage", "2019"], "does not ask for 2019")],
)
def test_an_unknown_region_or_vintage_on_the_command_line_is_rejected(directory, arguments, message):
    assert message in directory.write(STUDY).run_failing(*arguments)
