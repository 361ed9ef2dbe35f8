"""A simulated city of tracts with known parameters, in the format of the Census API.

No real place has the state code 99, and the city lies in the open Atlantic.
"""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy import sparse, special
from scipy.sparse.linalg import spsolve

from tractline.census.dollars import get_price_factor
from tractline.census.margins import FloatArray
from tractline.census.special_values import ANNOTATIONS, CENSORED
from tractline.methods.weights import build_weights, prepare_geometries

#: The strength of residential segregation in each vintage.
VINTAGES = {2010: 2.2, 2015: 1.8, 2020: 1.4}
#: The model of log home value.
RHO = 0.5
COEFFICIENTS = {"log(median_income)": 0.3, "median_rooms": 0.05, "median_structure_age": -0.004}

_TRACT_COUNT = 400
_LATEST = max(VINTAGES)
#: A vintage's noise has the correlation cos(_DRIFT * years) with that of the latest vintage.
_DRIFT = 0.03
#: The annual growth factor of real incomes.
_GROWTH = 1.01
_RADIUS_M = 15_000
_PROJECTION = "+proj=laea +lon_0=-40 +lat_0=32 +datum=WGS84"
#: Each group's ACS code, population share, and direction of concentration in radians.
_GROUPS = {"B03002_003": (0.5, 0.0), "B03002_004": (0.2, 3.1), "B03002_006": (0.08, 1.3), "B03002_012": (0.22, 4.6)}
#: The share of graduates on each line of B15002.
_DEGREES = {15: 0.31, 16: 0.12, 17: 0.04, 18: 0.02, 32: 0.33, 33: 0.13, 34: 0.03, 35: 0.02}
_AIRPORT, _RENTERS_ONLY, _WEALTHY = [7], [11, 52, 130, 270], [23, 199]

#: The estimates and the typical margin of each median.
type _Medians = dict[str, tuple[FloatArray, FloatArray | float]]


class City:
    def __init__(self) -> None:
        rng = np.random.default_rng(1990)
        self._distance = rng.uniform(0.001, 1, _TRACT_COUNT) ** 0.7
        self._angle = rng.uniform(0, 2 * np.pi, _TRACT_COUNT)
        centers = shapely.points(_RADIUS_M * self._distance[:, None] * np.c_[np.cos(self._angle), np.sin(self._angle)])
        extent = shapely.Point(0, 0).buffer(1.03 * _RADIUS_M)
        cells = shapely.voronoi_polygons(shapely.multipoints(centers), extend_to=extent, ordered=True)
        shapes = shapely.intersection(shapely.get_parts(cells), extent)
        shapes[-1] = shapely.Point(1.2 * _RADIUS_M, 0).buffer(900)  # An island; its Voronoi cell becomes a hole.
        ids = [f"99001{100 * (number + 1):06d}" for number in range(_TRACT_COUNT)]
        self.boundaries = gpd.GeoDataFrame({"GEOID": ids}, geometry=shapes, crs=_PROJECTION).to_crs("EPSG:4326")
        self._weights = build_weights(prepare_geometries(self.boundaries.set_index("GEOID").geometry)).matrix

    @property
    def rings(self) -> pd.Series:
        """Each tract's tercile of distance from the center."""
        terciles = pd.qcut(self._distance, 3, ["inner", "middle", "outer"])
        return pd.Series(terciles, self.boundaries["GEOID"], name="ring")

    def simulate_survey(self, vintage: int) -> pd.DataFrame:
        """Return the estimates and margins of `vintage`, with special values and a water tract without a geometry."""
        rng = np.random.default_rng(_LATEST)
        counts, medians = self._simulate_values(vintage, rng)
        table: dict[str, FloatArray] = {}
        for code, count in counts.items():
            count[_AIRPORT] = 0
            table[f"{code}E"], table[f"{code}M"] = count.round(), np.maximum(12, 2.8 * count**0.6).round()
        for code, (median, margin) in medians.items():
            table[f"{code}E"], table[f"{code}M"] = median, (margin * rng.uniform(0.5, 1.5, _TRACT_COUNT)).round(1)

        def set_special_value(code: str, rows: list[int] | np.ndarray, estimate: float, margin: float) -> None:
            table[f"{code}E"][rows], table[f"{code}M"][rows] = estimate, margin

        set_special_value("B19013_001", table["B19013_001E"] > 250_000, 250_001, CENSORED)
        set_special_value("B25037_001", table["B25037_001E"] <= 1939, 0 if vintage == 2020 else 1939, CENSORED)
        for code in medians:
            rows = _AIRPORT + (_RENTERS_ONLY if code == "B25077_001" else [])
            set_special_value(code, rows, ANNOTATIONS["-"], ANNOTATIONS["**"])
        land = pd.DataFrame(table).assign(GEOID=self.boundaries["GEOID"])
        frame = pd.concat([land, land.iloc[_AIRPORT].assign(GEOID="99001990000")])
        frame["NAME"] = [f"Simulated tract {int(geoid[5:9])}, Simulated City" for geoid in frame["GEOID"]]
        return frame[["GEOID", "NAME", *table]].convert_dtypes()

    def _simulate_values(self, vintage: int, rng: np.random.Generator) -> tuple[dict[str, FloatArray], _Medians]:
        """Return the counts and the medians of `vintage`, keyed by ACS code."""
        vintage_rng, drift = np.random.default_rng([vintage, 1]), _DRIFT * (_LATEST - vintage)

        def draw_noise(std: float) -> FloatArray:
            shared, specific = rng.normal(0, std, _TRACT_COUNT), vintage_rng.normal(0, std, _TRACT_COUNT)
            return np.cos(drift) * shared + np.sin(drift) * specific

        people = (4000 * np.exp(draw_noise(0.25))).round()
        logits = [
            np.log(share) + VINTAGES[vintage] * self._distance * np.cos(self._angle - direction) + draw_noise(0.3)
            for share, direction in _GROUPS.values()
        ]
        groups = np.floor(0.97 * people * special.softmax(logits, axis=0))
        status = 0.5 * self._distance * np.cos(self._angle - 0.6) + draw_noise(0.25)
        status[_WEALTHY] = 1.8
        # Each vintage is in its own dollars, and real incomes grow.
        prices, growth = get_price_factor(_LATEST, vintage, {}), _GROWTH ** (vintage - _LATEST)
        income = (62_000 * prices * growth * np.exp(status)).round()
        rooms = (4.2 + 2 * self._distance + draw_noise(0.6)).round(1)
        built = (1935 + 60 * self._distance + draw_noise(8)).round().clip(1939, vintage - 2)
        predictors = np.c_[np.log(income.clip(max=250_001)), rooms, vintage - 2 - built]
        # The intercept carries the inflation of values that incomes and spillovers do not.
        intercept = 2.75 + (1 - RHO - COEFFICIENTS["log(median_income)"]) * np.log(prices)
        signal = intercept + predictors @ list(COEFFICIENTS.values()) + draw_noise(0.06)
        value = np.exp(spsolve(sparse.eye_array(_TRACT_COUNT, format="csr") - RHO * self._weights, signal)).round(-2)
        adults, homes = (0.68 * people).round(), (people / 2.5).round()
        graduates = adults * special.expit(-0.8 + 2 * status + draw_noise(0.2))
        owners = homes * special.expit(-1 + 2.5 * self._distance + status + draw_noise(0.3))
        owners[_RENTERS_ONLY] = 0
        counts = {"B01003_001": people, "B03002_001": people.copy(), **dict(zip(_GROUPS, groups, strict=True))}
        counts["B15002_001"] = adults
        counts |= {f"B15002_{line:03d}": np.floor(share * graduates) for line, share in _DEGREES.items()}
        counts |= {"B25003_001": homes, "B25003_002": owners}
        medians = {"B19013_001": (income, 0.15 * income), "B25077_001": (value, 0.05 * value)}
        return counts, {**medians, "B25018_001": (rooms, 0.4), "B25037_001": (built, 5.0)}
