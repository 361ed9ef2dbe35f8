"""Write the demo project to a directory."""

from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

import geopandas as gpd

from tractline.config.gitignore import update_gitignore
from tractline.config.project import WAREHOUSE_FILE
from tractline.config.schema import PROJECT_FILE
from tractline.demo.city import VINTAGES, City
from tractline.disk import replace_atomically, write_atomically
from tractline.errors import TractlineError

_MARKER = b"# The Tractline demo."
_TABLE_VINTAGES = {f"data/simulated_city_{vintage}.csv": vintage for vintage in VINTAGES}
_DATA_FILES = ("data/georgia.gpkg", "data/simulated_city.gpkg", *_TABLE_VINTAGES)


def write_demo(directory: Path) -> None:
    """Write the demo's missing files to `directory`. Never replace an existing file.

    The project file is written first and marks the directory as a demo, so an interrupted call can be repeated.
    """
    project_file = directory / PROJECT_FILE
    if not (project_file.exists() and _MARKER in project_file.read_bytes()):
        for name in (PROJECT_FILE, *_DATA_FILES, WAREHOUSE_FILE, "reports"):
            if (directory / name).exists(follow_symlinks=False):
                hint = 'Name a new directory, as in "tractline demo my_demo".'
                raise TractlineError(f"{directory / name} already exists and is not part of a demo. {hint}")
        write_atomically(project_file, files(__package__).joinpath(PROJECT_FILE).read_bytes())
    update_gitignore(directory)
    for name in _DATA_FILES:
        if not (directory / name).exists(follow_symlinks=False):
            with replace_atomically(directory / name) as temporary_path:
                _write_data_file(name, temporary_path)


def _write_data_file(name: str, path: Path) -> None:
    if name in _TABLE_VINTAGES:
        city = City()
        city.simulate_survey(_TABLE_VINTAGES[name]).join(city.rings, on="GEOID").to_csv(path, index=False)
    else:
        boundaries = _read_georgia() if name == "data/georgia.gpkg" else City().boundaries
        boundaries.to_file(path, layer=Path(name).stem)


def _read_georgia() -> gpd.GeoDataFrame:
    counties = gpd.read_file(distribution("libpysal").locate_file("libpysal/examples/georgia/G_utm.shp"))
    counties = counties.assign(GEOID=counties["AreaKey"].astype(str)).filter(regex="^(GEOID|TotPop90|Pct.*|geometry)$")
    # The file has no CRS. UTM zone 16 reproduces the latitude and longitude that it lists for each county.
    return counties.set_crs("EPSG:26916")
