"""Single indices compared with PySAL, and SKATER's labels compared with pygeoda."""

from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from benchmarks.harness import Row, measure_cpu_seconds
from benchmarks.regions import GROUPS, REGIONS
from tractline.methods.clustering.analysis import cluster
from tractline.methods.segregation import evenness
from tractline.methods.weights import build_weights, prepare_geometries


def run_benchmark():
    yield from benchmark_indices()
    for size in (1_559, 9_000):
        yield from benchmark_skater(size)


def generate_tracts(size):
    """Return polygons with ten columns, each half a smooth trend and half noise, their names, and the weights."""
    random = np.random.default_rng(0)
    points, frame = random.uniform(0, 1e5, (size, 2)), shapely.box(0, 0, 1e5, 1e5)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(points), extend_to=frame, ordered=True))
    values = np.sin(points @ random.normal(0, 1e-4, (2, 10))) + random.normal(0, 0.7, (size, 10))
    table = pd.DataFrame(values).add_prefix("v")
    tracts = gpd.GeoDataFrame(table, geometry=shapely.intersection(cells, frame), crs="EPSG:32618")
    return tracts, list(table), build_weights(prepare_geometries(tracts.geometry, "EPSG:32618"))


def benchmark_indices():
    from segregation.multigroup import MultiInfoTheory
    from segregation.singlegroup import Dissim, Gini, Isolation

    table = pd.DataFrame(REGIONS[8_000].tracts[GROUPS])
    size, (a, b) = len(table), GROUPS[:2]
    table, pair = table.assign(all=table.sum(axis=1)), table.assign(all=table[a] + table[b])

    def compute_pair(index):
        return index(*evenness.compute_distributions(table[[a, b]].to_numpy(float).T))

    def compute_joint(index):
        return index(np.array([table[group].to_numpy(float) for group in GROUPS]).T)

    assert np.isclose(compute_pair(evenness.compute_gini), Gini(pair, a, "all").statistic)
    assert np.isclose(compute_joint(evenness.compute_exposure)[0, 0], Isolation(table, a, "all").statistic)
    for task, call, peer_call in [
        ("Dissimilarity", partial(compute_pair, evenness.compute_dissimilarity), lambda: Dissim(pair, a, "all")),
        ("Gini", partial(compute_pair, evenness.compute_gini), lambda: Gini(pair, a, "all")),
        ("H", partial(compute_joint, evenness.compute_theil_h), lambda: MultiInfoTheory(table, GROUPS)),
    ]:
        yield Row(task, size, measure_cpu_seconds(call, 9), "segregation", measure_cpu_seconds(peer_call), "2x")


def benchmark_skater(size):
    import pygeoda
    from sklearn.metrics import adjusted_rand_score

    tracts, names, weights = generate_tracts(size)
    table, queen, peer_result = pd.DataFrame(tracts[names]), pygeoda.queen_weights(pygeoda.open(tracts)), {}

    def run_skater():
        return cluster(table, names, 8, "skater", weights=weights).clusters["cluster"]

    seconds = measure_cpu_seconds(lambda: peer_result.update(pygeoda.skater(8, queen, table, cpu_threads=1)))
    assert adjusted_rand_score(run_skater(), peer_result["Clusters"]) == 1
    yield Row("SKATER, 8 regions", size, measure_cpu_seconds(run_skater, 9), "pygeoda", seconds, "20x")
