"""BYM2 against PyMC's sampler nutpie on New York's injuries, and BYM2's memory on the nation."""

import tempfile
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
from scipy import sparse

from benchmarks.harness import Row, get_data_directory, measure_cpu_seconds, measure_tractline
from benchmarks.regions import REGIONS
from tests.support.smoothing import compute_field_root
from tractline.methods import fit_model, spatial_weights


def sample_with_nutpie(counts, exposure, adjacency):
    """Return the posterior of 4 x 1,000 draws and the CPU seconds of sampling, which exclude compilation."""
    import nutpie
    import pymc as pm

    # Each nonzero column r of the root has r' L r = 1 / scale.
    laplacian = sparse.csgraph.laplacian(adjacency.toarray())
    vector = compute_field_root(adjacency)[:, 1]
    scale, edges = 1 / (vector @ laplacian @ vector), sparse.triu(adjacency).tocoo()
    with pm.Model() as model:
        intercept, sigma = pm.Normal("Intercept", 0, 5), pm.HalfNormal("sigma", 1)
        share = pm.Beta("spatial_share", 0.5, 0.5)
        # The potential replaces this wide normal distribution, which supplies the sum-to-zero transform.
        spatial = pm.ZeroSumNormal("spatial", 1000, shape=len(counts))
        pm.Potential("icar", -((spatial[edges.row] - spatial[edges.col]) ** 2).sum() / 2)
        independent = pm.Normal("independent", shape=len(counts))
        effects = sigma * (pm.math.sqrt(share / scale) * spatial + pm.math.sqrt(1 - share) * independent)
        rate = pm.Deterministic("rate", pm.math.exp(intercept + effects))
        pm.Poisson("counts", exposure * rate, observed=counts)
    compiled, start = nutpie.compile_pymc_model(model), time.process_time()
    trace = nutpie.sample(compiled, draws=1000, chains=4, cores=1, seed=0, progress_bar=False, save_warmup=False)
    return trace.posterior, time.process_time() - start


def compare_with_nutpie():
    path = get_data_directory() / "published/health_counts/nyc_pedestrian_2001.parquet"
    tracts = gpd.read_parquet(path).set_index("GEOID").sort_index()
    tracts["population"] = tracts["population"].clip(10)
    weights = spatial_weights(tracts)

    def fit_injuries():
        return fit_model(tracts, "events ~ 1", weights, ["bym2"], exposure="population")

    model, seconds = fit_injuries(), measure_cpu_seconds(fit_injuries)
    draws, peer_seconds = sample_with_nutpie(tracts["events"].values, tracts["population"].values, weights.adjacency)
    terms = [(row.estimate, draws[row.term].values) for row in model.coefficients.itertuples()]
    rates, sampled = model.tables["smoothed_rates"], draws["rate"].values.reshape(-1, len(tracts))
    gaps = np.abs(rates["rate"] - sampled.mean(axis=0)) / sampled.std(axis=0)
    term_gap = max(abs(mean - values.mean()) / values.std() for mean, values in terms)
    coverage = np.mean((rates["low"].values <= sampled) & (sampled <= rates["high"].values))
    more = {"Largest gap of a term, in sd": f"{term_gap:.2f}", "Largest gap of a rate, in sd": f"{gaps.max():.2f}"}
    more["Draws within our intervals"] = f"{coverage:.2%}"
    return Row("bym2", len(tracts), seconds, "PyMC with nutpie", peer_seconds, "30x", more=more)


def measure_nation():
    """Run the whole command on the nation's tracts, with counts drawn at a hundredth of the poor population."""
    tracts = REGIONS[73_000].tracts.query("people > 0")
    counts = np.random.default_rng(0).poisson(0.01 * tracts["poor"] * tracts["people"])
    with tempfile.TemporaryDirectory() as directory:
        tracts.assign(events=counts).reset_index().to_parquet(Path(directory, "nation.parquet"))
        Path(directory, "tractline.toml").write_text(
            'report = false\n[regions.nation]\nfiles = "nation.parquet"\nvintages = [2019]\n[models.events]\n'
            'formula = "events ~ log(income) + pct_black"\nestimators = ["bym2"]\nexposure = "people"\n'
        )
        seconds, peak_mb = measure_tractline(directory, "run")
    return Row("bym2, the whole command", len(tracts), seconds, goal="2,000 MB", peak_mb=peak_mb)


def run_benchmark():
    yield compare_with_nutpie()
    yield measure_nation()
