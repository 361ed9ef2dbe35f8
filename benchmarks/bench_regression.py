"""Maximum likelihood compared with spreg and R's spatialreg, on real tracts.

Each side starts from built weights and ends with the standard errors. spreg is given arrays, so it is compared with the
estimator alone. spatialreg is given a formula, so it is compared with `fit_model`, which builds every table.
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.harness import Row, get_data_directory, measure_command, measure_cpu_seconds
from tractline.methods import fit_model, spatial_weights
from tractline.methods.regression.design import Column, Design
from tractline.methods.regression.registry import FIT_FUNCTIONS
from tractline.methods.weights import build_listed_weights, prepare_geometries

PREDICTORS = 9
FORMULA = "y ~ " + " + ".join(f"x{index}" for index in range(PREDICTORS))
SPATIALREG = """
suppressMessages({library(spdep); library(spatialreg)})
directory <- commandArgs(TRUE)[1]
rows <- read.csv(file.path(directory, "rows.csv"))
links <- read.csv(file.path(directory, "links.csv"))
neighbors <- structure(unname(split(links$to, links$from)), class = "nb", region.id = seq_len(nrow(rows)))
w <- nb2listw(neighbors, style = "W")
for (fit in list(lagsarlm, errorsarlm)) {
  seconds <- Inf
  for (attempt in seq_len(if (nrow(rows) < 20000) 3 else 1)) {
    seconds <- min(seconds, sum(system.time(model <- fit(y ~ ., rows, w, method = "Matrix"))[1:2]))
  }
  cat(seconds, coef(model)[1], "\\n")
}
"""


def load_queen_weights(size):
    """Return queen weights on the first `size` tracts of 2020, counting from California."""
    tracts = pd.read_parquet(get_data_directory() / "acs/national/tracts_2023.parquet").set_index("GEOID").sort_index()
    tracts = pd.concat([tracts.loc["06":], tracts.loc[:"06"]]).iloc[:size]
    pairs = pd.read_parquet(get_data_directory() / "acs/national/queen_pairs_2020s.parquet").to_numpy()
    neighbors = {geoid: [] for geoid in tracts.index}
    for first, second in np.r_[pairs, pairs[:, ::-1]]:
        neighbors.setdefault(first, []).append(second)
    return build_listed_weights(prepare_geometries(get_points(tracts)), neighbors)


def get_points(tracts):
    return gpd.GeoSeries.from_xy(tracts["lon"], tracts["lat"], index=tracts.index, crs="EPSG:4326")


def load_national_weights():
    tracts = pd.read_parquet(get_data_directory() / "acs/national/tracts_2019.parquet").set_index("GEOID")
    return spatial_weights(get_points(tracts), k=8, symmetric=True)


def simulate_rows(weights):
    """Simulate a lag model with ten columns and rho = 0.5."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(len(weights.ids), PREDICTORS))
    y = signal = 1 + x.sum(axis=1) / 3 + rng.normal(size=len(x))
    for _ in range(50):
        y = signal + 0.5 * (weights.matrix @ y)
    return pd.DataFrame(x, weights.ids).add_prefix("x").assign(y=y)


def estimate_spatial_parameter(estimator, rows, weights):
    x = np.column_stack([np.ones(len(rows)), rows.drop(columns="y")])
    design = Design(rows.index, rows["y"].to_numpy(), x, [Column(f"x{index}") for index in range(x.shape[1])])
    return FIT_FUNCTIONS[estimator](design, weights).estimates[-1]


def run_spatialreg(rows, weights):
    """Return the seconds and the spatial parameter of the lag and error models."""
    edges = weights.adjacency.sorted_indices().tocoo()
    with tempfile.TemporaryDirectory() as directory:
        rows.to_csv(Path(directory, "rows.csv"), index=False)
        pd.DataFrame({"from": edges.row + 1, "to": edges.col + 1}).to_csv(Path(directory, "links.csv"), index=False)
        Path(directory, "fit.R").write_text(SPATIALREG)
        command = ["env", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "Rscript", Path(directory, "fit.R"), directory]
        process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        print(f"spatialreg is skipped, because R failed: {process.stderr.strip()}", file=sys.stderr)
        return {}
    return dict(zip(("lag", "error"), np.array(process.stdout.split(), dtype=float).reshape(2, 2), strict=True))


def to_libpysal(weights):
    from libpysal.weights import WSP

    w = WSP(sparse.csr_matrix(weights.matrix)).to_W(silence_warnings=True)
    w.transform = "r"
    return w


def fit_spreg_lag(rows, w):
    from spreg import ML_Lag

    y, x = rows[["y"]].to_numpy(), rows.drop(columns="y").to_numpy()
    with warnings.catch_warnings(action="ignore"), redirect_stdout(None):
        return ML_Lag(y, x, w, method="LU", spat_impacts=None, spat_diag=False).rho


def benchmark_likelihood(weights, label, spreg_goal=None):
    rows, n = simulate_rows(weights), len(weights.ids)
    r_results = run_spatialreg(rows, weights) if shutil.which("Rscript") else {}
    for estimator in ("lag", "error"):
        task, seconds = (
            f"ML {estimator}, {label}",
            measure_cpu_seconds(partial(fit_model, rows, FORMULA, weights, estimator)),
        )
        if estimator in r_results:
            assert abs(r_results[estimator][1] - estimate_spatial_parameter(estimator, rows, weights)) < 1e-5
            yield Row(task, n, seconds, "spatialreg (Matrix)", r_results[estimator][0], "5x")
        else:
            yield Row(task, n, seconds, "spatialreg (not run)")
    if spreg_goal:
        seconds = measure_cpu_seconds(partial(estimate_spatial_parameter, "lag", rows, weights))
        peer_seconds = measure_cpu_seconds(partial(fit_spreg_lag, rows, to_libpysal(weights)))
        yield Row(f"ML lag on arrays, {label}", n, seconds, "spreg (LU)", peer_seconds, spreg_goal)


def run_benchmark():
    if not shutil.which("Rscript"):
        print("spatialreg is skipped, because Rscript is not on the PATH.", file=sys.stderr)
    seconds, peak = measure_command(sys.executable, "-m", "benchmarks.bench_regression")
    yield Row("OLS, lag and error of the nation, from the file", 73_056, seconds, goal="under 1 GB", peak_mb=peak)
    # Up to 1,500 rows spatialreg uses dense matrices, which would inflate the ratio.
    small, medium, nation = load_queen_weights(1_559), load_queen_weights(8_000), load_national_weights()
    yield from benchmark_likelihood(small, "queen", "25x")
    yield from benchmark_likelihood(medium, "queen", "200x")
    yield from benchmark_likelihood(nation, "8 nearest both ways")


if __name__ == "__main__":
    national = load_national_weights()
    print(fit_model(simulate_rows(national), FORMULA, national, ["ols", "lag", "error"]))
