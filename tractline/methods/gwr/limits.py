"""The size limits of the local models, whose time or memory is quadratic."""

from math import isqrt

from tractline.errors import TractlineError
from tractline.methods.neighborhoods import validate_pair_count
from tractline.methods.regression.design import MAX_CELLS, Design

#: Each local fit of a Poisson or binomial model iterates over all its neighbors.
MAX_GENERALIZED_ROWS = 10_000
#: A nearly constant coefficient takes a bandwidth of all the rows.
MAX_MULTISCALE_ROWS = 10_000


def validate_gwr_size(
    design: Design,
    *,
    kernel: str = "bisquare",
    adaptive: bool = True,
    bandwidth: float | None = None,
    family: str = "gaussian",
    **other_options: object,
) -> None:
    _validate_term_count(design)
    n = len(design.y)
    if kernel == "bisquare" and adaptive:
        validate_pair_count(n * min(bandwidth or 0, n), "Narrow the bandwidth.")
    else:
        validate_pair_count(n**2, "Use the adaptive bisquare kernel, or a smaller region.")
    if family != "gaussian" and n > MAX_GENERALIZED_ROWS:
        raise TractlineError(f'family = "{family}" takes up to {MAX_GENERALIZED_ROWS:,} rows, and there are {n:,}.')


def validate_mgwr_size(design: Design, **options: object) -> None:
    if (n := len(design.y)) > MAX_MULTISCALE_ROWS:
        limit = f"it takes up to {MAX_MULTISCALE_ROWS:,} rows"
        raise TractlineError(f"{limit}, and there are {n:,}. Use gwr, or a smaller region.")
    _validate_term_count(design)


def _validate_term_count(design: Design) -> None:
    """Each row needs a p x p matrix, which limits p."""
    n, p = design.x.shape
    if p > (limit := isqrt(MAX_CELLS // n)):
        raise TractlineError(f"{n:,} rows allow {limit:,} terms, and there are {p:,}. Use fewer terms.")
