import pytest

from tests.support.helpers import ProjectDirectory, build_grid

PROJECT = 'vintages = 2018\n[regions.r]\nfiles = "data.gpkg"\nid = "id"\n'


def write_project(path, shapes, text):
    shapes.rename_axis("id").reset_index().assign(value=range(len(shapes))).to_file(path / "data.gpkg")
    return ProjectDirectory(path).write(text)


def test_the_default_weights_use_and_follow_the_tolerance(tmp_path):
    directory = write_project(tmp_path, build_grid(4, 4).buffer(-1, join_style="mitre"), PROJECT)
    assert "weights.queen.tolerance_m" in directory.run_failing()
    for tolerance, edge_count in [(2.5, 48), (4, 84)]:
        directory.write(f'{PROJECT}[weights.queen]\nkind = "queen"\ntolerance_m = {tolerance}\n').run()
        assert directory.query_value("SELECT count(*) FROM neighbors") == edge_count


def test_scattered_polygons_run_until_an_analysis_uses_the_default_weights(tmp_path):
    text = f'{PROJECT}[weights.near]\nkind = "knn"\nk = 2\n[describe.a]\nvariables = "value"\nweights = "near"\n'
    directory = write_project(tmp_path, build_grid(4, 4).buffer(-300), "report = true\n" + text)
    directory.run()
    assert directory.sql("SELECT DISTINCT weights FROM neighbors")["weights"].tolist() == ["near"]
    assert "no two polygons touch" in directory.edit('weights = "near"', "").run_failing()


def test_scattered_polygons_run_in_a_project_without_analyses(tmp_path):
    directory = write_project(tmp_path, build_grid(4, 4).buffer(-300), PROJECT)
    assert "The default weights are unused" in directory.run()
    assert directory.query_value("SELECT count(*) FROM tracts") == 16


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (PROJECT + 'projection = "EPSG:3857"', "regions.r.projection"),
        (f'include = "km_to_hall"\n{PROJECT}[points]\nhall = [75, 36.15]', "points.hall"),
    ],
)
def test_an_error_names_its_key(tmp_path, text, key):
    assert key in write_project(tmp_path, build_grid(2, 2), text).run_failing()
