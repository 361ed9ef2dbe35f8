"""A small Delaware at every level, with every line that the catalog reads, for the fake Census server.

Tracts are a grid of 6 columns by 4 rows. Columns 0 to 2 are Kent County, and the others New Castle County.
"""

import io

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from tractline.census.brackets import get_bracket_table
from tractline.census.catalog import CATALOG_LINES
from tractline.census.geography import METRO_LIST

#: The typical value of each line that is not a count.
_AVERAGES = {"B01002_001": 38, "B19013_001": 60_000, "B19301_001": 30_000, "B25077_001": 250_000, "B25064_001": 1100}
#: The lines that are denominators although they are not the first of their table.
_SUBTOTALS = ("B23025_003",)


def build_box(left, right, bottom=0.0, top=4.0):
    """Return a rectangle whose coordinates are in tracts."""
    return shapely.box(-75.6 + left / 50, 39 + bottom / 50, -75.6 + right / 50, 39 + top / 50)


TRACTS = {
    f"10{'001' if x < 3 else '003'}0{y + 1}0{x}00": build_box(x, x + 1, y, y + 1) for x in range(6) for y in range(4)
}
#: The name, LSAD and geometry of each county and place. Smyrna is smaller than a tract.
COUNTIES = {
    "10001": ("Kent", "06", build_box(0, 3)),
    "10003": ("New Castle", "06", build_box(3, 6)),
    "24029": ("Kent", "06", build_box(-3, 0)),
    "24510": ("Baltimore", "25", build_box(-6, -3)),
}
PLACES = {
    "1021200": ("Dover", "25", build_box(0.2, 2.2, 0.2, 2.8)),
    "1067310": ("Smyrna", "43", build_box(2.1, 2.3, 3.1, 3.3)),
    "1050800": ("New Castle", "25", build_box(3.2, 5.8, 0.2, 1.8)),
    "1001400": ("Arden", "47", build_box(3.2, 4, 2, 3)),
    "1001500": ("Arden", "47", build_box(4, 5, 2, 3)),
    "2404000": ("Baltimore", "25", build_box(-6, -3)),
}
#: 10001 is also the code of Kent County. 19903 lies mostly in New Castle County, and 21620 in Maryland.
ZCTAS = {
    "10001": build_box(0, 1.5, 0, 2),
    "19901": build_box(0, 1.5, 2, 4),
    "19902": build_box(1.5, 2.6),
    "19903": build_box(2.6, 6),
    "21620": build_box(-3, 0),
}


def simulate_rows(names, vintage):
    """Return a row for each GEOID in `names`, in which the lines of a table sum to less than its total."""
    tables = [get_bracket_table(code, vintage) for code in _AVERAGES]
    codes = {*CATALOG_LINES, *(code for table in tables if table for lines in table.lines for code in lines)}
    random, columns = np.random.default_rng([vintage, len(names)]), {"NAME": list(names.values())}
    for code in sorted(codes):
        typical = _AVERAGES.get(code, 4000 if code.endswith("_001") or code in _SUBTOTALS else 150)
        columns[f"{code}E"] = (typical * random.uniform(0.7, 1.3, len(names))).round()
        columns[f"{code}M"] = (typical * random.uniform(0.05, 0.1, len(names))).round()
    return pd.DataFrame(columns, list(names))


def build_shapes(rows, columns=("NAME", "LSAD", "geometry")):
    frame = pd.DataFrame(rows.values(), pd.Index(rows, name="GEOID"), list(columns))
    return gpd.GeoDataFrame(frame.reset_index(), crs="EPSG:4269")


def serve_state(service, vintages=(2019, 2024)):
    """Serve `vintages` through the API and as summary files, with their boundaries and the list of metro areas."""
    counties = {code: f"{COUNTIES[code][0]} County, Delaware" for code in ("10001", "10003")}
    kinds = {"25": "city", "43": "town", "47": "village"}
    places = {code: f"{name} {kinds[kind]}, Delaware" for code, (name, kind, _) in PLACES.items() if code < "11"}
    for vintage in vintages:
        separator = "; " if vintage >= 2022 else ", "
        names = {
            geoid: f"Census Tract {int(geoid[5:9])}, {counties[geoid[:5]]}".replace(", ", separator) for geoid in TRACTS
        }
        service.tables[vintage] = simulate_rows(names | counties, vintage)
        service.places[vintage] = simulate_rows(places, vintage)
        service.zctas[vintage] = simulate_rows({code: f"ZCTA5 {code}" for code in ZCTAS}, vintage)
        service.add_summary_files(vintage)
        service.add_boundaries(build_shapes(TRACTS, ["geometry"]), vintage)
        service.add_boundaries(build_shapes(PLACES), vintage, "place")
        for kind, rows in {"county": COUNTIES, "place": PLACES}.items():
            service.add_shapes(f"GENZ{vintage}/shp/cb_{vintage}_us_{kind}_500k", build_shapes(rows))
    for census_year in (2010, 2020):
        service.add_zcta_boundaries(build_shapes(ZCTAS, ["geometry"]), census_year)
    header = ["CBSA Code", "CBSA Title", "FIPS State Code", "FIPS County Code"]
    rows = [
        ["List 1."],
        ["July 2023"],
        header,
        *(["20100", "Dover-New Castle, DE", "10", code[2:]] for code in counties),
    ]
    pd.DataFrame(map(pd.Series, rows)).to_excel(workbook := io.BytesIO(), index=False, header=False)
    service.files[f"/{METRO_LIST}"] = workbook.getvalue()
    return service
