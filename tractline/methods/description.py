"""Descriptive statistics: distributions, correlations, principal components and hot spots."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy import special

from tractline.errors import TractlineError, format_count, suggest_name
from tractline.expressions.evaluation import as_estimate
from tractline.expressions.formula import get_term_name
from tractline.expressions.syntax import list_variable_names, parse_expression
from tractline.methods.autocorrelation import compute_moran, local_moran
from tractline.methods.components import principal_components
from tractline.methods.denominators import exclude_small_denominators, find_denominators, has_only_counts
from tractline.methods.effective_size import compute_effective_sizes
from tractline.methods.features import evaluate_features, select_located_sample
from tractline.methods.sample import as_list, build_numeric_frame
from tractline.methods.weights import Weights
from tractline.methods.weights_conversion import WeightsLike, resolve_weights


@dataclass(frozen=True, repr=False)
class Description:
    """The result of `describe`.

    Attributes
    ----------
    tables : dict of str to DataFrame
        The warehouse's tables by name: `summaries`, `correlations` and `exclusions`; on request `hot_spots`,
        `components`, `component_loadings` and `component_scores`; and `neighbors` if only some of the weights' rows
        were used.
    notes : list of str
        Messages about constant variables and undefined statistics.
    """

    tables: dict[str, pd.DataFrame]
    notes: list[str]

    def __repr__(self) -> str:
        summaries = self.tables["summaries"].to_string(index=False)
        return "\n\n".join([summaries, *self.notes, f"Tables: {', '.join(self.tables)}."])


def describe(
    tracts: pd.DataFrame,
    variables: Sequence[str],
    weights: WeightsLike = None,
    *,
    where: str | None = None,
    components: bool = False,
    hot_spots: Sequence[str] | bool = False,
    permutations: int = 9999,
    alpha: float = 0.05,
    min_denominator_share: float = 0.1,
    denominators: Mapping[str, pd.Series] | None = None,
    counts: Collection[str] | None = None,
) -> Description:
    """Describe variables on the rows that have all of them.

    Parameters
    ----------
    tracts : DataFrame
        One row per tract, indexed by identifier.
    variables : sequence of str
        Column names or expressions, such as "log(median_value)".
    weights : Weights, libpysal Graph or W, "queen" or "rook", optional
        The neighbors for Moran's I, the tests of correlations and `lag()`. By default `spatial_weights(tracts)`.
    where : str, optional
        A condition that rows must meet, such as "total_population >= 100".
    components : bool
        Whether to compute principal components.
    hot_spots : sequence of str, or bool
        The variables that get a local Moran's I; True for all.
    permutations : int
        The number of permutations for the hot spots.
    alpha : float
        The false discovery rate of the hot spots.
    min_denominator_share : float
        A row is excluded if a ratio's denominator is a count under this share of its median. 0 excludes none.
    denominators : mapping of str to Series, optional
        The denominator of each column of `tracts` that is a ratio. Those within `variables` are found without this.
    counts : collection of str, optional
        The columns that are counts. By default, those that hold only whole numbers.

    Returns
    -------
    Description
    """
    variables = as_list(variables)
    weights = resolve_weights(weights, tracts)
    sample = select_located_sample(tracts, weights, where)
    expressions = {text: parse_expression(text) for text in variables}
    names = list_variable_names(variables)
    sample.require(names)
    if counts is None:
        counts = [name for name in names if has_only_counts(as_estimate(sample.frame[name]))]
    divisors = {f"of {name}": values for name, values in (denominators or {}).items() if name in names}
    divisors |= find_denominators(sample.frame, expressions.values(), counts)
    small_count = exclude_small_denominators(sample, divisors, min_denominator_share)
    features = evaluate_features(sample, expressions.values(), weights)
    values = build_numeric_frame(features.values, features.rows.index)
    varying = values.loc[:, values.max() > values.min()]
    notes = [f"{name} is the same in every row, so it is only summarized." for name in values if name not in varying]
    if small_count:
        notes.append(
            f"Excluded {format_count(small_count, 'row')} where a ratio's denominator is under "
            f"{100 * min_denominator_share:g}% of the region's median. To keep them, write min_denominator_share = 0."
        )
    summaries = _build_summary_table(values, features.weights)
    if summaries["moran_i"].count() < varying.shape[1]:
        notes.append("Moran's I is null where no arrangement of the values on these weights would change it.")
    correlations = _build_correlation_table(varying, features.weights)
    tables = dict(summaries=summaries, correlations=correlations, exclusions=sample.exclusions)
    if features.weights is not weights:
        tables["neighbors"] = features.weights.to_table()
    if components:
        tables |= _build_component_tables(varying)
    local_tables = {}
    for text in variables if hot_spots is True else as_list(hot_spots or ()):
        if text not in expressions:
            raise TractlineError(f'hot_spots names "{text}", which variables does not.{suggest_name(text, variables)}')
        if (name := get_term_name(expressions[text])) in varying:
            local_tables[name] = local_moran(varying[name], features.weights, permutations, alpha)
    if local_tables:
        tables["hot_spots"] = pd.concat(local_tables, names=["variable"]).reset_index(0).reset_index(drop=True)
    return Description(tables, notes)


def _build_summary_table(values: pd.DataFrame, weights: Weights) -> pd.DataFrame:
    names = {"count": "n", "std": "sd", "min": "minimum", "25%": "q1", "50%": "median", "75%": "q3", "max": "maximum"}
    table = values.describe().T.rename(columns=names).astype({"n": int}).assign(zeros=(values == 0).sum())
    tests = [compute_moran(values[name].to_numpy(), weights.matrix) for name in values]
    statistics = [(test.i, test.z, test.p_value) if test else (np.nan,) * 3 for test in tests]
    table[["moran_i", "moran_z", "moran_p_value"]] = np.array(statistics)
    return table.reset_index(names="variable")


def _build_correlation_table(values: pd.DataFrame, weights: Weights) -> pd.DataFrame:
    """Return every ordered pair, so that filtering on `variable` gives all of its correlations."""
    pairs = pd.DataFrame(list(product(values, repeat=2)), columns=["variable", "other"])
    pearson, spearman = (values.corr(method).to_numpy().ravel().clip(-1, 1) for method in ("pearson", "spearman"))
    sizes = compute_effective_sizes(values.to_numpy(float), weights.adjacency).ravel() if len(pairs) > 1 else np.nan
    p_values = special.betainc(np.where(sizes > 2, sizes - 2, np.nan) / 2, 0.5, 1 - pearson**2)
    table = pairs.assign(pearson=pearson, p_value=p_values, spearman=spearman, effective_n=sizes)
    return table[table["variable"] != table["other"]].reset_index(drop=True)


def _build_component_tables(values: pd.DataFrame) -> dict[str, pd.DataFrame]:
    result = principal_components(values)
    loadings = result.loadings.rename_axis("variable").stack().reset_index(name="loading")
    scores = result.scores.rename_axis("geoid").stack().reset_index(name="score")
    return {"components": result.variance.reset_index(), "component_loadings": loadings, "component_scores": scores}
