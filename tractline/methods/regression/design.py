"""The inputs of an estimator: the outcome, the matrix of predictors, and the description of each column."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd
from scipy import linalg

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, suggest_name
from tractline.methods.weights import Weights

#: As in R, a column is aliased if its residual on the earlier columns has under this share of its norm.
ALIAS_TOLERANCE = 1e-7
#: A design with more cells than this would not fit in the memory of a typical workstation.
MAX_CELLS = 100_000_000
_ROW_FIELDS = ("ids", "y", "x", "censored", "exposure", "row_weights", "clusters", "groups")


class MissingWeights(Weights):
    """The weights of a model that was given neither geometry nor weights. Any spatial use of them is an error."""

    def _raise_error(self) -> NoReturn:
        raise TractlineError("a spatial method needs geometry or weights. Pass a GeoDataFrame as tracts, or weights.")

    adjacency = geometries = property(_raise_error)


class Column(NamedTuple):
    """The description of one column of a design.

    Attributes
    ----------
    factors
        The factors of the formula's term. A categorical term has several columns; the intercept has no factor.
    constant
        True for the intercept and for fixed effects, which are never lagged, shrunk or selected.
    lag_of
        The name of the column whose spatial lag this is.
    regime
        The regime outside which the column is zero.
    """

    name: str
    factors: tuple[str, ...] = ()
    constant: bool = False
    lag_of: str | None = None
    regime: str | None = None

    @property
    def source(self) -> str:
        """The term of the formula."""
        return ("W_" if self.lag_of else "") + (":".join(self.factors) or self.name)


@dataclass(frozen=True)
class Design:
    """A regression problem. An estimator receives one of full rank, with rows in the order of its weights.

    `aliased` has one column for each dropped term, which expresses it as a combination of the remaining terms.
    `censored` is the mask of the rows whose outcome is the bound of an open-ended bracket; None if that is unknown.
    `exposure` is each row's population at risk or number of trials, which is above 0; None if the model has none.
    `row_weights` weight the squared residuals. `clusters` label the rows whose errors may be dependent.
    `groups` label the rows that share an absorbed fixed effect, which has no column.
    """

    ids: pd.Index
    y: FloatArray
    x: FloatArray
    columns: list[Column]
    aliased: pd.DataFrame = field(default_factory=pd.DataFrame)
    censored: np.ndarray | None = None
    exposure: FloatArray | None = None
    row_weights: FloatArray | None = None
    clusters: np.ndarray | None = None
    groups: np.ndarray | None = None

    def get_exposure(self) -> FloatArray:
        """Return `exposure`, or 1 in every row if the model has none."""
        return np.ones(len(self.y)) if self.exposure is None else self.exposure

    def get_row_weights(self) -> FloatArray:
        """Return `row_weights`, or 1 in every row if the model has none."""
        return np.ones(len(self.y)) if self.row_weights is None else self.row_weights

    @cached_property
    def group_codes(self) -> np.ndarray:
        """`groups`, numbered from 0 without gaps."""
        return pd.factorize(self.groups)[0]

    @property
    def group_count(self) -> int:
        return 0 if self.groups is None else int(self.group_codes.max()) + 1

    def whiten(self, values: FloatArray, row_weights: FloatArray | float) -> FloatArray:
        """Return the columns of `values` minus their weighted means in `groups`, times the roots of `row_weights`."""
        columns, row_weights = values.reshape(len(values), -1), np.broadcast_to(row_weights, len(values))
        if self.groups is not None:
            codes, totals = self.group_codes, np.bincount(self.group_codes, row_weights)
            columns = np.array([x - (np.bincount(codes, row_weights * x) / totals)[codes] for x in columns.T]).T
        return (columns * np.sqrt(row_weights)[:, None]).reshape(values.shape)

    @property
    def whitened(self) -> Design:
        """The ordinary least-squares problem that has the same slopes, without `row_weights` or `groups`."""
        return self if self.row_weights is None and self.groups is None else self._whitened

    @cached_property
    def _whitened(self) -> Design:
        row_weights = self.get_row_weights()
        x = self.whiten(self.x, row_weights)
        # Only rounding error is left of a column that is constant within groups.
        x[:, np.sum(x**2, axis=0) <= 1e-24 * (row_weights @ self.x**2)] = 0
        return Design(self.ids, self.whiten(self.y, row_weights), x, self.columns)

    def compute_leverage(self, q: FloatArray, row_weights: FloatArray) -> FloatArray:
        """Return the diagonal of the hat matrix, from an orthonormal basis `q` of the whitened predictors."""
        leverage = np.einsum("ij,ij->i", q, q)
        if self.groups is None:
            return leverage
        return leverage + row_weights / np.bincount(self.group_codes, row_weights)[self.group_codes]

    @property
    def terms(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def constants(self) -> np.ndarray:
        """The mask of the columns that are the intercept or fixed effects."""
        return np.array([column.constant for column in self.columns], dtype=bool)

    @cached_property
    def qr(self) -> tuple[FloatArray, FloatArray]:
        """X = QR. Estimators work on Q, so that precision does not depend on the scale of a predictor."""
        return linalg.qr(self.x, mode="economic", check_finite=False)

    def residualize(self, values: FloatArray) -> FloatArray:
        """Return the least-squares residuals of `values` on the predictors."""
        q, _ = self.qr
        return values - q @ (q.T @ values)

    def contains(self, values: FloatArray, tolerance: float = 1e-10) -> bool:
        """Return whether each column of `values` is in the predictors' span, to a relative `tolerance`."""
        residual_norms = np.linalg.norm(self.residualize(values), axis=0)
        return bool(np.all(residual_norms <= tolerance * np.linalg.norm(values, axis=0)))

    def select_rows(self, mask: np.ndarray) -> Design:
        """Return the design of the rows in `mask`, which may be rank-deficient."""
        rows = {name: values[mask] for name in _ROW_FIELDS if (values := getattr(self, name)) is not None}
        return Design(columns=self.columns, **rows)

    def with_columns(self, x: FloatArray, columns: list[Column]) -> Design:
        """Return the design of the same rows with other predictors."""
        return replace(self, x=x, columns=columns, aliased=pd.DataFrame())

    def select_columns(self, mask: np.ndarray) -> Design:
        columns = [self.columns[index] for index in np.flatnonzero(mask)]
        return self.with_columns(self.x[:, mask], columns)

    def drop_aliased(self) -> Design:
        """Return the design without the columns that are combinations of earlier ones."""
        r = self.whitened.qr[1]
        keep = find_independent_columns(r)
        if keep.all():
            return self
        names, norms = np.array(self.terms), np.linalg.norm(r[:, keep], axis=0)
        coefficients = np.linalg.lstsq(r[:, keep] / norms, r[:, ~keep])[0]
        coefficients[np.abs(coefficients) <= ALIAS_TOLERANCE * np.linalg.norm(r[:, ~keep], axis=0)] = 0
        aliased = pd.DataFrame(coefficients / norms[:, None], names[keep], names[~keep])
        return replace(self.select_columns(keep), aliased=aliased)

    def with_lags(self, weights: Weights, lagged: Collection[str] | None = None) -> Design:
        """Return the design with `W_<term>` for each term in `lagged`, by default all."""
        indices = find_lagged_columns(self.columns, lagged)
        sources = [self.columns[index] for index in indices]
        lags = [Column(f"W_{source.name}", source.factors, lag_of=source.name) for source in sources]
        x = np.column_stack([self.x, weights.matrix @ self.x[:, indices]])
        return self.with_columns(x, self.columns + lags)

    def validate(self) -> None:
        """Raise an error if the design leaves nothing to estimate."""
        if not self.columns and self.groups is not None:
            raise TractlineError("no term varies within the groups that have fixed effects.")
        if not self.columns:
            raise TractlineError("the formula has no predictor and no intercept.")
        if (count := len(self.columns) + self.group_count) >= len(self.y) - 1:
            raise TractlineError(f"{len(self.y):,} rows are too few for {count:,} terms. Use fewer terms.")
        if np.ptp(self.y) == 0:
            raise TractlineError("the outcome is the same in every row.")
        if self.groups is not None and np.abs(self.whiten(self.y, 1.0)).max() <= 1e-12 * np.abs(self.y).max():
            raise TractlineError("the outcome does not vary within the groups that have fixed effects.")
        if self.whitened.contains(self.whitened.y):
            raise TractlineError("the predictors give the outcome exactly. Remove the one that is derived from it.")


def find_lagged_columns(columns: Sequence[Column], lagged: Collection[str] | None) -> list[int]:
    """Return the indices of the columns to lag. `lagged` names terms as in the formula or as in `coefficients`."""
    names = {index: (column.name, column.source) for index, column in enumerate(columns) if not column.constant}
    return [index for index in names if lagged is None or _normalize_names(names[index]) & _normalize_names(lagged)]


def validate_term_names(names: Collection[str], terms: Collection[str]) -> None:
    for name in names:
        if not _normalize_names([name]) & _normalize_names(terms):
            raise TractlineError(f'the formula has no term "{name}".{suggest_name(name, terms)}')


def compute_r_factor(x: FloatArray) -> FloatArray:
    """Return R of X = QR, whose columns have the inner products of those of `x`."""
    return linalg.qr(x, mode="raw", check_finite=False)[1]


def find_independent_columns(x: FloatArray) -> np.ndarray:
    """Return the mask of the columns that are linearly independent of the earlier ones."""
    r = compute_r_factor(x) if x.shape[0] > x.shape[1] else x
    basis = np.empty_like(r, order="F")
    keep = np.zeros(r.shape[1], dtype=bool)
    for index, column in enumerate(r.T):
        previous, residual = basis[:, : keep.sum()], column
        for _ in range(2):  # Gram-Schmidt needs a second pass to be accurate.
            residual = residual - previous @ (previous.T @ residual)
        if np.linalg.norm(residual) > ALIAS_TOLERANCE * np.linalg.norm(column):
            basis[:, keep.sum()] = residual / np.linalg.norm(residual)
            keep[index] = True
    return keep


def _normalize_names(names: Collection[str]) -> set[str]:
    return {name.replace(" ", "").replace("`", "") for name in names}
