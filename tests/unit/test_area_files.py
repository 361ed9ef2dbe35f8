"""Reading the `lookup` and the `file` of `[areas.<name>]`."""

import pytest

from tests.support.user_files import TRACTS, build_zip
from tractline.config.areas import AreaSettings
from tractline.errors import TractlineError
from tractline.readers.areas import read_area_shapes, read_lookup


def read_zipped_lookup(directory, members):
    (directory / "a.zip").write_bytes(build_zip(members))
    return read_lookup(directory, AreaSettings(lookup="a.zip", id="zone"), 2020, None, are_geoids=True)


def read_points(directory, latitude):
    (directory / "a.csv").write_text(f"id;lon;lat\na;-73.9;40.7\nb;-73.8;{latitude}\n")
    settings = AreaSettings(file="a.csv", id="id", coordinates=["lon", "lat"], radius_km=1)
    return read_area_shapes(directory, settings, 2020)


def test_a_lookup_has_the_rows_of_every_table_in_its_archive(tmp_path):
    members = {"1.csv": f"GEOID,zone\n{TRACTS[0]},a", "2.csv": f"GEOID,zone\n{TRACTS[1]},b", "0.csv": "note,x\na,b"}
    assert read_zipped_lookup(tmp_path, members)["area"].to_dict() == {TRACTS[0]: "a", TRACTS[1]: "b"}


def test_names_are_stripped_like_identifiers(tmp_path):
    (tmp_path / "a.csv").write_text(f"GEOID,zone,title\n{TRACTS[0]},a ,Mott Haven ")
    lookup = read_lookup(tmp_path, AreaSettings(lookup="a.csv", id="zone", name="title"), 2020, None, are_geoids=True)
    assert lookup.to_numpy().tolist() == [["a", "Mott Haven"]]


def test_tables_with_different_columns_are_rejected(tmp_path):
    members = {"1.csv": f"GEOID,zone\n{TRACTS[0]},a", "2.csv": f"FIPS,zone\n{TRACTS[1]},b"}
    with pytest.raises(TractlineError, match=r"different columns \(1.csv, 2.csv\)"):
        read_zipped_lookup(tmp_path, members)


def test_a_coordinate_that_is_not_a_number_is_rejected(tmp_path):
    with pytest.raises(TractlineError, match='"lat" must be numbers, but holds 40,8'):
        read_points(tmp_path, "40,8")


@pytest.mark.parametrize("latitude", ["", "NA"])
def test_a_blank_coordinate_gives_an_area_without_geometry(tmp_path, latitude):
    assert read_points(tmp_path, latitude).geometry.isna().tolist() == [False, True]
