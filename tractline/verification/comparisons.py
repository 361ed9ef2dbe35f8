"""The outcome of comparing one stored quantity with a peer's."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Comparison:
    """A row of `verification`, without its partition and asset. It is skipped if `passed` is None."""

    reference: str | None
    method: str | None
    quantity: str
    max_difference: float | None = None
    tolerance: float | None = None
    unit: str | None = None
    passed: bool | None = None
    note: str | None = None


@dataclass(frozen=True)
class Peer:
    """The `package` that recomputes the results of `method`."""

    package: str
    method: str

    @property
    def reference(self) -> str:
        return f"{self.package} {version(self.package)}"

    def compare_values(
        self, quantity: str, stored: Any, expected: Any, tolerance: float, unit: str = "relative", scale: Any = None
    ) -> Comparison:
        """Compare `stored` with `expected`, in multiples of `scale`, which is by default the size of `expected`.

        Series are aligned on their index. A stored value that is missing or extra is an infinite difference.
        """
        if isinstance(expected, pd.Series):
            is_aligned = len(stored) == len(expected) and stored.index.is_unique
            stored = stored.reindex(expected.index) if is_aligned else np.nan
        stored, expected = np.asarray(stored, float), np.asarray(expected, float)
        scale = np.abs(expected) if scale is None else np.asarray(scale, float)
        if not (np.isfinite(expected).all() and np.isfinite(scale).all()):
            return self.skip_quantity(quantity, f"{self.package} returned a value that is not finite.")
        differences = np.where(stored == expected, 0, np.abs(stored - expected) / scale)
        largest = float(np.where(np.isnan(differences), np.inf, differences).max(initial=0))
        return Comparison(self.reference, self.method, quantity, largest, tolerance, unit, largest <= tolerance)

    def compare_count(self, quantity: str, mismatch_count: int, unit: str) -> Comparison:
        """Return a comparison that passes only if `mismatch_count` is 0."""
        return self.compare_values(quantity, mismatch_count, 0, 0, unit, scale=1)

    def skip_quantity(self, quantity: str, reason: str) -> Comparison:
        return Comparison(self.reference, self.method, quantity, note=reason)

    def skip_for_size(self, quantity: str, size: int, limit: int, noun: str = "rows") -> Comparison:
        return self.skip_quantity(quantity, f"It has {size:,} {noun}, and the limit for {self.package} is {limit:,}.")


def skip_method(method: str) -> Comparison:
    return Comparison(None, method, "all", note=f"verify does not recompute {method}.")
