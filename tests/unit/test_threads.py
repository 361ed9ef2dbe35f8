"""The other tests run on one thread. These compare each method that divides its work among threads."""

import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from tests.support.regression_data import simulate_varying_slopes
from tractline.methods import cluster, fit_model, threads


def fit_local_model():
    return fit_model(simulate_varying_slopes(520), "y ~ a + b", estimators=["gwr"]).tables["local_tests"]


def fit_lag_model():
    return fit_model(simulate_varying_slopes(3_100), "y ~ a + b", estimators=["lag"]).coefficients


def score_clusters():
    return cluster(simulate_varying_slopes(3_100), ["a", "b"], 3).fit


@pytest.mark.parametrize("compute_table", [fit_local_model, fit_lag_model, score_clusters])
def test_two_threads_give_the_result_of_one(compute_table, monkeypatch):
    thread_counts, create_pool = [], threads.ThreadPoolExecutor
    monkeypatch.setattr(threads, "ThreadPoolExecutor", lambda count: thread_counts.append(count) or create_pool(count))
    expected = compute_table()
    with threadpool_limits(2, "blas"):
        pd.testing.assert_frame_equal(compute_table(), expected, rtol=1e-6)
    assert set(thread_counts) == {2}
