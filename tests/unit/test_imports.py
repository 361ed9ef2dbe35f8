"""Slow libraries are imported only by the methods that need them."""

import os
import subprocess
import sys

SCRIPT = """
import sys, threading

def print_imports():
    print(*sorted({"libpysal", "mgwr", "numpy", "scipy.stats", "sklearn", "spreg"} & {*sys.modules}))

import tractline.methods.clustering, tractline.methods.segregation
print_imports()

import geopandas, numpy, shapely
from tractline.methods import cluster, describe, fit_model, measure_segregation

x, y = numpy.indices((8, 8)).reshape(2, -1) * 1000
values = dict(zip("abc", numpy.random.default_rng(0).uniform(1, 9, (3, 64))))
tracts = geopandas.GeoDataFrame(values, geometry=shapely.box(x, y, x + 1000, y + 1000), crs=5070)
fit_model(tracts, "a ~ b + c", estimators=["ols", "lag", "error", "gwr"])
cluster(tracts, ["a", "b"], 3, "ward").fit, cluster(tracts, ["a", "b"], 3, "skater", weights="rook").summaries
describe(tracts, ["a", "b"]), measure_segregation(tracts, ["a", "b"])
print_imports()

describe(tracts, ["a", "b"], hot_spots=True)
print_imports()

cluster(tracts, ["a", "b"], 3).fit, describe(tracts, ["a", "b"], components=True)
print_imports()
print(threading.active_count())
"""


def test_methods_import_slow_libraries_on_demand_and_leave_no_thread():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
    *imports, thread_count = output.splitlines()
    assert imports == ["", "numpy", "numpy scipy.stats", "numpy scipy.stats sklearn"]
    assert thread_count == "1"


def test_a_global_model_does_not_load_the_compiled_solver():
    script = "import sys, tractline.methods.regression.model; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
