"""Select the comparisons of each published asset, and run them."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, partial

from tractline.verification.comparisons import Comparison, Peer, skip_method
from tractline.verification.design import ModelData, NotComparableError
from tractline.verification.generalized import COUNT_ESTIMATORS, PENALIZED_ESTIMATORS, verify_generalized_model
from tractline.verification.kmeans import verify_clusters
from tractline.verification.local_models import verify_local_model
from tractline.verification.problems import PARAMETERS
from tractline.verification.regression import verify_regression
from tractline.verification.results import PartitionResults
from tractline.verification.weights import verify_model_weights, verify_weights
from tractline.warehouse.lineage import LineageRecord


def verify_asset(results: PartitionResults, record: LineageRecord) -> list[Comparison]:
    """Return the comparisons of one asset; none for a kind of asset that no peer recomputes."""
    match record.section:
        case "weights":
            return _run_comparisons(Peer("libpysal", record.settings["kind"]), partial(verify_weights, results, record))
        case "clusters":
            return _run_comparisons(
                Peer("scikit-learn", record.settings["method"]), partial(verify_clusters, results, record)
            )
        case "models":
            return list(_verify_model(results, record))
    return []


def _verify_model(results: PartitionResults, record: LineageRecord) -> Iterator[Comparison]:
    load_data = cache(partial(ModelData, results, record))

    def verify_estimator(verify: Callable[[ModelData, str], Iterable[Comparison]], name: str) -> Iterable[Comparison]:
        return verify(load_data(), name)

    yield from _run_comparisons(Peer("libpysal", "weights"), partial(verify_model_weights, results, record))
    stored = results.read_rows("model_comparison", model=record.label)["estimator"]
    for estimator in dict.fromkeys([*record.settings["estimators"], *stored]):
        if estimator in PARAMETERS:
            yield from _run_comparisons(
                Peer("spreg", estimator), partial(verify_estimator, verify_regression, estimator)
            )
        elif estimator in (*COUNT_ESTIMATORS, *PENALIZED_ESTIMATORS):
            yield from _run_comparisons(
                Peer("scikit-learn", estimator), partial(verify_estimator, verify_generalized_model, estimator)
            )
        elif estimator in ("gwr", "mgwr"):
            yield from _run_comparisons(
                Peer("mgwr", estimator), partial(verify_estimator, verify_local_model, estimator)
            )
        else:
            yield skip_method(estimator)


def _run_comparisons(peer: Peer, verify: Callable[[], Iterable[Comparison]]) -> list[Comparison]:
    """Return the comparisons of `verify`, without the peers' warnings and progress bars.

    An unexpected error is a failure and not a skip, because malformed results can cause it.
    """
    comparisons: list[Comparison] = []
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        try:
            comparisons += verify()
        except NotComparableError as error:
            comparisons.append(peer.skip_quantity("all", str(error)))
        except Exception as error:
            note = f"The stored result could not be recomputed: {error!r}"
            comparisons.append(Comparison(peer.reference, peer.method, "all", passed=False, note=note))
    return comparisons
