"""Validation of clustering options, shared by the project file and the Python API."""

from collections.abc import Collection, Iterator

from tractline.errors import TractlineError
from tractline.methods.clustering import CLUSTERING_METHODS


def list_cluster_counts(k: object) -> list[int]:
    """Return the values of `k` to try: an integer, a range, or an inclusive pair of bounds."""
    if isinstance(k, list | tuple) and len(k) == 2 and all(isinstance(end, int) for end in k):
        k = range(k[0], k[1] + 1)
    if isinstance(k, range) and k:
        if len(k) > 200:
            raise TractlineError(f"{len(k):,} values of k are too many to try. Narrow the range to 200.")
        values = sorted(k)
    elif hasattr(k, "__index__"):
        values = [k.__index__()]
    else:
        raise TractlineError("write a whole number, or the lowest and the highest to try, as in k = [4, 12].")
    if values[0] < 2:
        raise TractlineError(f"write 2 or more, not {values[0]}, for the number of clusters.")
    return values


def validate_components(components: float) -> None:
    if not (0 < components < 1 or (components >= 1 and components % 1 == 0)):
        raise TractlineError("write a number of components, such as 4, or a share of the variance, such as 0.9.")


def find_inapplicable_options(method: str, given: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each option in `given` that has no effect on `method`, with an error message."""
    region_methods = [name for name, traits in CLUSTERING_METHODS.items() if traits.makes_regions]
    value_methods = [name for name, traits in CLUSTERING_METHODS.items() if not traits.takes_counts]
    methods_by_option = dict.fromkeys(["weights", "min_size", "min_population"], region_methods)
    methods_by_option |= dict.fromkeys(["standardize", "components"], value_methods)
    methods_by_option |= {"sigma": ["spectral"], "affinity": ["spectral"]}
    for key, methods in methods_by_option.items():
        if key in given and method not in methods:
            yield key, f"{method} takes no {key}. Remove it, or choose a method from {', '.join(methods)}."
    if "components" in given and "standardize" in given:
        yield "components", "components need standardized variables. Remove components, or set standardize to true."
