"""Five F tests of GWR against OLS (Brunsdon, Fotheringham and Charlton 1999; Leung, Mei and Zhang 2000).

Their degrees of freedom need tr A^2 for several n x n matrices A. Up to `EXACT_ROWS` rows, these are computed tile by
tile. Above it, each A is applied to random sign vectors: for two independent ones, (u'Av)^2 has the mean tr A^2.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from tractline.census.margins import FloatArray
from tractline.methods.gwr.dependence import BlockOperator, NullDistribution, apply_operator
from tractline.methods.gwr.local import LocalFits
from tractline.methods.neighborhoods import Block, select_block_rows
from tractline.methods.threads import map_in_threads

EXACT_ROWS = 2000
_EXACT_SIMULATED_ROWS = 500
PROBES = 96
#: The maximum number of operator entries in memory at once.
_MAX_BATCH_CELLS = 16_000_000
_UNTESTED_NOTE = "the errors are spatially autocorrelated, which this test cannot tell from varying coefficients."
_SIMULATED_NOTE = "the errors are spatially autocorrelated, so the p-value is simulated."

type _Traces = Iterator[tuple[float, float]]


def draw_random_signs(n: int, column_count: int) -> np.ndarray:
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (n, column_count))


def compute_variability_tests(fits: LocalFits, ols_rss: float, null: NullDistribution) -> pd.DataFrame:
    """Return the rows of `local_tests`. If the errors are autocorrelated, the p-values come from `null` or are NaN."""
    n, p = fits.estimates.shape
    exact = n <= EXACT_ROWS
    rss, df_ols = float(fits.residuals @ fits.residuals), n - p
    # With Q = (I - S)'(I - S) and T = I - Q: d1 = tr Q, d2 = tr Q^2.
    d1 = n - 2 * fits.influence.sum() + fits.fitted_unit_variances.sum()
    # A simulated p-value does not use the terms' degrees of freedom, which take most of the time.
    exact_terms = exact and (not null.autocorrelation or n <= _EXACT_SIMULATED_ROWS)
    *term_traces, (t_squared, _) = _compute_traces(fits, 0) if exact_terms else _estimate_traces(fits)
    if exact and not exact_terms:
        t_squared, _ = next(_compute_traces(fits, p))
    d2, gain = 2 * d1 - n + t_squared, df_ols - d1
    df_gwr, sigma2 = d1**2 / d2, rss / d1
    # T contains the OLS projection, whose square has the trace p. The remainder is the gain over OLS.
    df_gain = gain**2 / (t_squared - p) if gain > 1e-6 and t_squared > p else np.nan
    rows: list[tuple[str, str | None, float, float, float]] = [
        ("bfc02", None, ols_rss / rss, df_ols, d1),
        ("bfc99", None, (ols_rss - rss) / gain / sigma2, df_gain, df_gwr),
        ("leung_f1", None, sigma2 / (ols_rss / df_ols), df_gwr, df_ols),
        ("leung_f2", None, (ols_rss - rss) / gain / (ols_rss / df_ols), df_gain, df_ols),
    ]
    for index, (square_trace, mean_row_norm) in enumerate(term_traces):
        trace = fits.unit_variances[:, index].sum() - n * mean_row_norm
        statistic = n * fits.estimates[:, index].var() / trace / sigma2
        rows.append(("leung_f3", fits.problem.terms[index], statistic, trace**2 / square_trace, df_gwr))
    table = pd.DataFrame(rows, columns=["test", "term", "statistic", "df", "df_residual"])
    table = table[(table["df"] > 0) & np.isfinite(table["statistic"])]
    upper_tail = special.fdtrc(table["df"], table["df_residual"], table["statistic"].clip(lower=0))
    estimated = (table["test"] != "bfc02") & ~np.where(table["term"].isna(), exact, exact_terms)
    if null.autocorrelation:
        p_values = dict(zip(fits.problem.terms, null.compute_variability_p_values(fits.estimates, rss), strict=True))
        notes = np.where(table["term"].isna(), _UNTESTED_NOTE, _SIMULATED_NOTE)
        return table.assign(p_value=table["term"].map(p_values).astype(float), estimated=estimated, note=notes)
    p_value = np.where(table["test"] == "leung_f1", 1 - upper_tail, upper_tail)
    return table.assign(p_value=p_value, estimated=estimated, note=None)


def _compute_traces(fits: LocalFits, first_term: int) -> _Traces:
    """Yield tr (B'B)^2 and the squared norm of the operator's mean row for the terms from `first_term`, then tr T^2.

    B is the operator that gives the term's coefficients, minus that mean row.
    """
    problem = fits.problem
    blocks = list(problem.iter_blocks(fits.bandwidth, lambda block: block))
    batch_size = max(1, _MAX_BATCH_CELLS // sum(block.weights.size for block in blocks))
    directions = fits.directions[:, first_term:].swapaxes(0, 1)
    for start in range(0, len(directions), batch_size):
        has_hat = start + batch_size >= len(directions)
        yield from _sum_tiles(problem.z[:, :-1], blocks, directions[start : start + batch_size], has_hat)


def _sum_tiles(x: FloatArray, blocks: list[Block], directions: FloatArray, has_hat: bool) -> _Traces:
    """Sum the squares of B B', which has the traces of B'B. A tile needs only the two blocks' common neighbors."""
    count, n = directions.shape[:2]
    term_count, order = count - has_hat, np.concatenate([block.indices for block in blocks]).argsort()
    # The rows and columns of `hat` are in the order of the blocks, so that a tile is a slice.
    slices = [slice(order[block.indices[0]], order[block.indices[-1]] + 1) for block in blocks]
    hat, mean_rows, parts = np.zeros((n, n if has_hat else 0)), np.zeros((count, n)), []
    for block, rows in zip(blocks, slices, strict=True):
        parts.append(select_block_rows(x, block) @ directions[:, block.indices].swapaxes(1, 2) * block.weights.T)
        mean_rows[:term_count, block.neighbors] += parts[-1][:term_count] @ np.full(len(block.indices), 1 / n)
        if has_hat:
            hat[order[block.neighbors], rows] = parts[-1][-1]
    norms = np.einsum("ij,ij->i", mean_rows, mean_rows)
    # Subtracting the mean row from rows i and j subtracts shifts[i] + shifts[j] from their product.
    shifts = [
        mean_rows[:, None, block.neighbors] @ part - norms[:, None, None] / 2
        for block, part in zip(blocks, parts, strict=True)
    ]

    def sum_tile_row(first: int) -> FloatArray:
        block, position, total = blocks[first], np.full(n, -1), np.zeros(count)
        position[block.neighbors] = np.arange(len(block.neighbors))
        for second, other in enumerate(blocks[: first + 1]):
            common = np.flatnonzero(position[other.neighbors] >= 0)
            if not len(common) and not term_count:
                continue
            left = _select_rows(parts[first], position[other.neighbors[common]])
            tile = left.swapaxes(1, 2) @ _select_rows(parts[second], common)
            tile -= shifts[first].swapaxes(1, 2)
            tile -= shifts[second]
            if has_hat and len(common):
                tile[-1] -= hat[slices[first], slices[second]] + hat[slices[second], slices[first]].T
            total += (1 if second == first else 2) * np.einsum("ijk,ijk->i", tile, tile)
        return total

    return zip(np.sum(list(map_in_threads(sum_tile_row, range(len(blocks)), n > 500)), axis=0), norms, strict=True)


def _select_rows(part: FloatArray, rows: np.ndarray) -> FloatArray:
    return part if len(rows) == part.shape[1] else part.take(rows, axis=1)


def _estimate_traces(fits: LocalFits) -> _Traces:
    """Estimate the values of `_compute_traces` from products with random probes, for which float32 is enough."""
    problem, (n, count, p), x = fits.problem, fits.directions.shape, np.ascontiguousarray(fits.problem.z[:, :-1])
    probes = draw_random_signs(n, PROBES)
    # Without scaling, a term's units could overflow or underflow float32.
    scales = np.append(np.abs(problem.back_transform).max(axis=1), 1)

    def summarize_block(block: Block) -> tuple[Block, FloatArray, FloatArray, np.ndarray]:
        """Return the sums of the operators' rows, the images' means, and their Gram matrices about those means."""
        indices = block.indices
        operator = BlockOperator(block.weights, fits.directions[indices] / scales[:, None])
        images = apply_operator(x, block, operator, probes).swapaxes(0, 1)
        means = images[:p].mean(axis=1)
        centered = (images[:p] - means[:, None]).astype(np.float32, order="C")
        # T = S + S' - S'S, so P'TP is the symmetric part of (2P - SP)'SP.
        hat_gram = ((2 * probes[indices] - images[p]).T @ images[p]).astype(np.float32)
        sums = (block.weights.T @ fits.directions[indices].reshape(len(indices), -1)).reshape(-1, count, p)
        row_sums = (sums @ select_block_rows(x, block)[:, :, None])[:, :, 0]
        return block, row_sums, means, np.concatenate([centered.swapaxes(1, 2) @ centered, hat_gram[None]])

    mean_rows, grams, block_means = np.zeros((n, count)), np.zeros((count, PROBES, PROBES)), []
    for block, row_sums, means, block_grams in problem.iter_blocks(fits.bandwidth, summarize_block):
        mean_rows[block.neighbors] += row_sums / n
        grams += block_grams
        block_means.append(means)
    # The sum of squares about the overall mean is that within the blocks plus that between them.
    sizes = np.array([len(indices) for indices in problem.neighborhoods.blocks])
    between = (block_means - np.average(block_means, axis=0, weights=sizes)).swapaxes(0, 1)
    grams[:p] += between.swapaxes(1, 2) * sizes @ between
    for gram, scale, mean_row in zip((grams + grams.swapaxes(1, 2)) / 2, scales, mean_rows.T, strict=True):
        off_diagonal_squares = scale**4 * (np.sum(gram**2) - np.sum(np.diag(gram) ** 2))
        yield float(off_diagonal_squares) / (PROBES * (PROBES - 1)), float(mean_row @ mean_row)
