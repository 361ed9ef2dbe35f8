"""The `variables` table, columns whose type differs between regions, and long chains of definitions."""

import json

import pandas as pd

from tests.support.helpers import ProjectDirectory
from tractline.report.results import Results
from tractline.warehouse.connection import open_warehouse


def write_points(directory, name, **columns):
    points = {"id": list("abc"), "lon": [-75, -75.1, -75], "lat": [39, 39, 39.1]}
    pd.DataFrame(points | columns).to_csv(directory.path / f"{name}.csv", index=False)
    return f'regions.{name} = {{ files = "{name}.csv", id = "id", coordinates = ["lon", "lat"] }}\n'


def read_variables(directory):
    rows = directory.sql("FROM variables").astype(object)
    return rows.where(rows.notna(), None).set_index("variable")


def test_catalog_variables_codes_and_definitions_have_records(directory, service):
    directory.write("""
        vintages = [2020]
        dollars = 2023
        include = ["median_income", "pct_white", "B01002_001", "county"]
        regions.delaware.state = "DE"
        variables = { pair = "white + black", share = "100 * white / pair", logged = "log(median_income)" }
    """).run()
    records = read_variables(directory)
    assert (
        records.loc[:, ["kind", "unit", "dollar_year", "denominator"]].T.to_dict("list").items()
        >= {
            "median_income": ["median", "dollars", 2023, None],
            "B19013_001": ["median", "dollars", 2023, None],
            "logged": ["unknown", None, 2023, None],
            "pct_white": ["ratio", "percent", None, "B03002_001"],
            "B01002_001": ["median", None, None, None],
            "county": ["category", None, None, None],
            "white": ["count", "people", None, None],
            "pair": ["count", None, None, None],
            "share": ["ratio", "percent", None, "pair"],
        }.items()
    )
    assert json.loads(records.at["share", "source_columns"]) == ["B03002_003E", "B03002_004E"]
    assert records.loc["median_income", ["label", "universe"]].tolist() == ["Median household income", "households"]
    assert records.loc[["share", "B19013_001"], "moe_column"].tolist() == ["share_moe", None]


def test_a_user_column_s_kind_comes_only_from_its_code_or_the_project_file(directory):
    columns = dict.fromkeys(["median_income", "count", "cases", "B25077_001E", "region", "rate"], (1, 2, 3))
    settings = 'vintages = [2020]\npanel.counts = "cases"\nvariables.rate = "cases / `count`"\n'
    directory.write(settings + write_points(directory, "a", **columns)).run()
    records = read_variables(directory)
    known_kinds = records["kind"][records["kind"] != "unknown"]
    assert known_kinds.to_dict() == {"cases": "count", "rate": "ratio", "B25077_001E": "median"}
    assert {*records.index} == {*columns, "id", "lon", "lat", "rate_2"}
    assert records.loc[["region", "rate_2"], "column_name"].tolist() == ["region_2", "rate_2"]
    assert 'rate_2: the column "rate" of your files' in directory.invoke_command("explain", "tracts.rate_2").output


def test_a_column_of_numbers_in_one_region_and_text_in_another_is_one_column(directory):
    regions = write_points(directory, "boston", zip=["02134", "02135", "02136"], size=list("SML"))
    sizes = [42101000100, 0.1, None]
    regions += write_points(directory, "philly", ZIP=[19104, 19103, None], size=sizes, size_moe=[1, 2, 3])
    directory.write(f'vintages = [2020]\ninclude = "size"\n{regions}').run()
    rows = directory.sql("SELECT zip, size FROM tracts ORDER BY region, geoid").fillna("null")
    assert rows["zip"].tolist() == ["02134", "02135", "02136", "19104", "19103", "null"]
    assert rows["size"].tolist() == ["S", "M", "L", "42101000100", "0.1", "null"]
    assert directory.query_value("SELECT sum(moe) FROM estimates WHERE variable = 'size'") == 3
    notes = directory.sql("SELECT region FROM notes WHERE note LIKE '%is text in another region%' AND NOT failed")
    assert notes["region"].tolist() == ["philly"] * 2
    with open_warehouse(directory.path / "warehouse.duckdb") as connection:
        assert Results(connection, "philly", 2020).values["size"].dropna().tolist() == sizes[:2]


def test_a_chain_longer_than_the_recursion_limit_is_run_and_explained_once_per_variable(tmp_path):
    directory, length = ProjectDirectory(tmp_path), 1100
    region = write_points(directory, "a", x=[9, 8, 7], x_moe=[1, 1, 1])
    chain = "".join(f'v{index} = "(v{index - 1} + v{index - 2}) / 2"\n' for index in range(2, length))
    directory.write(f'vintages = [2020]\n{region}[variables]\nv0 = "x"\nv1 = "x"\n{chain}').run()
    output = directory.invoke_command("explain", f"tracts.v{length - 1}").output
    assert output.count(" = ") == length and len(output) < 200 * length
    assert directory.sql("SELECT DISTINCT source_columns FROM variables WHERE used").to_numpy().tolist() == [['["x"]']]


def test_editing_a_label_updates_the_variables_table_and_the_report_and_recomputes_no_analysis(directory):
    settings = """report = true
        vintages = [2020]
        variables.doubled = "2 * Cases"
        describe.summary.variables = ["doubled"]
        weights.near = { kind = "knn", k = 1 }
        describe.summary.weights = "near"
        labels = { cases = "Asthma cases", doubled = "First label", median_rent = "Unused" }
    """
    directory.write(settings + write_points(directory, "a", Cases=(1, 2, 4))).run()
    before = directory.get_run_ids_by_asset()
    page = (directory.path / "reports/a/2020.html").read_text()
    directory.edit("First label", "Second label").run()
    after = directory.get_run_ids_by_asset()
    assert after.index[after != before].tolist() == ["tracts"]
    assert read_variables(directory)["label"].dropna().to_dict() == {"Cases": "Asthma cases", "doubled": "Second label"}
    assert (directory.path / "reports/a/2020.html").read_text() != page

    message = directory.edit("cases =", "casses =").run_failing()
    assert 'labels.casses: unknown variable "casses". Did you mean "Cases"?' in message
