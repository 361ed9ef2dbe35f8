"""Fit one formula with several estimators, on the same rows and the same weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any, Literal

import geopandas as gpd
import pandas as pd
from scipy import sparse

from tractline.errors import TractlineError, format_examples, prefix_errors, suggest_name, validate_choice
from tractline.expressions.formula import parse_formula
from tractline.methods.features import select_located_sample
from tractline.methods.regression import (
    CLUSTERED_ESTIMATORS,
    CORRELOGRAM,
    DEPENDENT_ERRORS,
    ESTIMATORS,
    FACTORIZING_ESTIMATORS,
    MAX_CENSORED_SHARE,
    WEIGHTED_STANDARD_ERRORS,
    comparison,
)
from tractline.methods.regression.context import (
    ModelContext,
    evaluate_terms,
    find_outcome_leak,
    prepare_context,
    validate_absorption,
)
from tractline.methods.regression.design import MissingWeights
from tractline.methods.regression.determinant import validate_density
from tractline.methods.regression.diagnostics import compute_dependence_tests
from tractline.methods.regression.dollars import Money
from tractline.methods.regression.effects import Scenario
from tractline.methods.regression.estimation import Method, Part
from tractline.methods.regression.fit import Statistics
from tractline.methods.regression.keys import validate_exposure, validate_row_weights, validate_standard_errors
from tractline.methods.regression.ols import fit_ols
from tractline.methods.regression.regimes import Regimes
from tractline.methods.regression.registry import FIT_FUNCTIONS, FOLD_FUNCTIONS, SIZE_VALIDATORS
from tractline.methods.regression.restrictions import add_restriction_tests
from tractline.methods.regression.results import Model
from tractline.methods.regression.rows import evaluate_row_values, exclude_nonpositive
from tractline.methods.regression.validation import cross_validate
from tractline.methods.sample import as_list
from tractline.methods.survey.coefficients import add_survey_error
from tractline.methods.survey.replicates import Survey
from tractline.methods.weights import validate_edge_count
from tractline.methods.weights_conversion import WeightsLike, resolve_weights


def fit_model(
    tracts: pd.DataFrame,
    formula: str,
    weights: WeightsLike = None,
    estimators: Sequence[str] | None = None,
    *,
    where: str | None = None,
    exposure: str | None = None,
    row_weights: str | None = None,
    fixed_effects: str | None = None,
    absorb: bool = False,
    regimes: Regimes | str | None = None,
    lagged: Sequence[str] | None = None,
    standard_errors: Literal["classical", "hc0", "hc1", "hc3", "cluster", "conley", "conley_bartlett"] | None = None,
    cluster_by: str | None = None,
    cutoff_km: float | None = None,
    nested: Sequence[str] = (),
    folds: int | None = None,
    correlogram: Sequence[int] | bool = (),
    residuals_by: Sequence[str] = (),
    scenarios: Mapping[str, Scenario] | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    survey: Survey | None = None,
    censored: pd.DataFrame | None = None,
    money: Mapping[str, Money] | None = None,
) -> Model:
    """Fit `formula` to `tracts` with each of `estimators`, on the same rows and weights.

    The keywords are the keys of a model in the project file. One string is accepted for a sequence of strings.

    Parameters
    ----------
    tracts : DataFrame or GeoDataFrame
        The variables, indexed by the identifiers that `weights` uses.
    formula : str
        The outcome, `~` and the terms, as in `"log(value) ~ rooms + C(county)"`.
    weights : Weights, libpysal Graph or W, "queen" or "rook", optional
        The spatial weights. For a GeoDataFrame, the default is that of `spatial_weights`. A plain DataFrame without
        weights supports `ols`, `stepwise`, `ridge`, `lasso`, `pcr`, `tobit`, `poisson`, `negative_binomial` and
        `binomial`, with no spatial diagnostics.
    estimators : sequence of str, optional
        Any of `ols`, `stepwise`, `ridge`, `lasso`, `pcr`, `tobit`, `slx`, `lag`, `error`, `durbin`, `durbin_error`,
        `gm_lag`, `gm_error`, `poisson`, `negative_binomial`, `binomial`, `bym2`, `empirical_bayes`, `gwr` and `mgwr`.
        By default `ols`, and `tobit` too if over 1% of the outcome is censored.
    where : str, optional
        A condition that rows must meet, such as `"total_population >= 40"`.
    exposure : str, optional
        The population at risk of a count outcome, or for `binomial` its number of trials.
    row_weights : str, optional
        The weight of each row's squared residual in `ols` and `slx`, such as `"households"`.
    fixed_effects : str, optional
        An expression whose values each get a separate intercept.
    absorb : bool, default False
        Whether those intercepts are absorbed instead of listed, as they always are when there are over 1,000.
    regimes : Regimes or str, optional
        Groups that each get separate coefficients. A string stands for `Regimes(string)`.
    lagged : sequence of str, optional
        The terms that get a spatial lag in `slx`, `durbin` and `durbin_error`. By default, all.
    standard_errors : {"classical", "hc0", "hc1", "hc3", "cluster", "conley", "conley_bartlett"}, optional
        The covariance estimator of `ols`, `slx` and the count models. `pcr` and `gm_lag` take the first four. By
        default "classical", or "hc1" with `row_weights`.
    cluster_by : str, optional
        For "cluster", an expression whose values define the clusters, such as `"county()"`.
    cutoff_km : float, optional
        For Conley errors, the distance between centroids beyond which errors are independent.
    nested : sequence of str, optional
        Formulas with a subset of the terms, each of which the model is tested against.
    folds : int, optional
        The number of cross-validation folds, for `cv_rmse` and, with geometry, `spatial_cv_rmse`.
    correlogram : sequence of int or bool, optional
        The neighbor counts of the residuals' correlogram. True stands for 1, 6, ..., 46.
    residuals_by : sequence of str, optional
        Expressions whose values define groups, between which the residuals are compared.
    scenarios : mapping of str to Scenario, optional
        The changes whose effect on the outcome is predicted, by name.
    options : mapping of str to mapping, optional
        Each estimator's options, as in `{"ridge": {"penalty": 0.1}}`.
    survey : Survey, optional
        The margins of error. With them, `coefficients` gains the spread and attenuation due to survey error.
    censored : DataFrame, optional
        True where a variable's value is the bound of an open-ended bracket, with the column names and identifiers of
        `tracts`. Absent columns and rows are not censored.
    money : mapping of str to Money, optional
        The variables that are in dollars or computed from dollars. With them, `coefficients` says how to convert each.

    Returns
    -------
    Model
        The result tables, the weights among the rows used, and notes.

    Raises
    ------
    TractlineError
        If an argument is invalid, or the rows and weights do not determine the model.
    """
    if weights is None and not isinstance(tracts, gpd.GeoDataFrame):
        weights = MissingWeights(tracts.index.sort_values(), sparse.csr_array((len(tracts), len(tracts))))
    weights = resolve_weights(weights, tracts)
    regimes = Regimes(regimes) if isinstance(regimes, str) else regimes
    lagged, nested, options = None if lagged is None else as_list(lagged), as_list(nested), options or {}
    names = ["ols"] if estimators is None else as_list(estimators)
    validate_standard_errors(standard_errors, cluster_by, cutoff_km)
    standard_errors = standard_errors or (WEIGHTED_STANDARD_ERRORS if row_weights else "classical")
    methods = {name: _build_method(name, options, lagged, standard_errors, cutoff_km) for name in names}
    if exposure:
        validate_exposure(names, options.get("gwr", {}))
    if row_weights:
        validate_row_weights(names)
    sample = select_located_sample(tracts, weights, where)
    row_values, notes = evaluate_row_values(sample, parse_formula(formula).outcome, exposure, row_weights, cluster_by)
    if "gwr" in methods:
        variable = methods["gwr"].options.get("exposure")
        values = exclude_nonpositive(sample, f"`{variable}`", "gwr") if variable else row_values.get("exposure")
        methods["gwr"] = replace(methods["gwr"], options={**methods["gwr"].options, "exposure": values})
    lags = lagged if any(method.estimator.lags for method in methods.values()) else ()
    links = {method.estimator.link for method in methods.values()}
    build_terms = partial(
        evaluate_terms, sample, weights, links, censored=censored, row_values=row_values, absorb=absorb
    )
    context, output = prepare_context(sample, weights, [formula, *nested], fixed_effects, regimes, lags, build_terms)
    output.notes += notes
    if context.terms.design.groups is not None:
        validate_absorption(context.terms.design, names, {"regimes": regimes, "folds": folds})
        output.notes.append(f"The {context.terms.design.group_count:,} fixed effects are absorbed, and not listed.")
    if standard_errors in DEPENDENT_ERRORS:
        output.untestable_reason = f'it assumes independent errors, unlike standard_errors = "{standard_errors}".'
    if folds and (reason := find_outcome_leak(context)):
        output.notes.append(f"cv_rmse and spatial_cv_rmse are null: {reason}")
        folds = None
    ks = CORRELOGRAM if correlogram is True else () if correlogram is False else correlogram
    _validate_sizes(methods, context, ks)
    fits = {name: _fit_method(name, method, context, folds) for name, method in methods.items()}
    flags = context.terms.design.censored
    if flags is not None and flags.mean() > MAX_CENSORED_SHARE and "tobit" not in methods:
        warning = f"{flags.mean():.1%} of the outcome is censored, which biases every estimator but tobit."
        if estimators is None and not (row_weights or output.untestable_reason or context.terms.design.group_count):
            try:
                tobit = _build_method("tobit", options, lagged, standard_errors, cutoff_km)
                fits["tobit"], methods["tobit"] = _fit_method("tobit", tobit, context, folds), tobit
            except TractlineError as error:
                warning += f" It could not be fitted. {error}"
        output.notes.append(warning)
    if survey:
        fits = add_survey_error(survey, context.terms, fits)
    for name, method in methods.items():
        with prefix_errors(name):
            output.add_fits(name, method.estimator, fits[name], money or {})
            if method.estimator.kind == "linear":
                add_restriction_tests(name, method, fits[name], context, nested, output)
    classical = [
        name
        for name in fits
        if methods[name].options.get("standard_errors") != standard_errors
        and ESTIMATORS[name].kind != "selecting"
        and (name != "gm_error" or standard_errors in DEPENDENT_ERRORS)
    ]
    if classical and standard_errors != "classical":
        output.notes.append(
            f"The standard errors of {format_examples(classical, 10)} are classical, not {standard_errors}."
        )
    unused = [key for key, value in dict(regimes=regimes, folds=folds, scenarios=scenarios).items() if value]
    if unused and (local := [name for name in fits if ESTIMATORS[name].kind == "local"]):
        output.notes.append(f"{format_examples(local)}: fitted on the whole map, without {format_examples(unused)}.")
    if weights.has_geometry:
        is_testable = not (regimes and regimes.get_untestable_reason(context.terms.formula.outcome))
        output.add_marginal_effects(fits, is_testable)
    output.add_tests(comparison.compare_nested_estimators(fits))
    output.add_rows("model_comparison", comparison.build_comparison_table(fits, _compute_lm_tests(context, fits)))
    if len(ks) or residuals_by:
        for name, parts in fits.items():
            output.add_residual_analyses(name, parts, ks, as_list(residuals_by))
    for name, scenario in (scenarios or {}).items():
        with prefix_errors(f"scenario {name}"):
            output.add_scenario(name, scenario, fits)
    output.add_rows("exclusions", sample.exclusions)
    if isinstance(weights, MissingWeights):
        return output.build_model(None)
    for subset in [group.weights for group in context.groups.values() if group.weights] or [context.weights]:
        if subset is not weights:
            output.add_rows("neighbors", subset.to_table())
    return output.build_model(context.weights)


def _build_method(
    name: str,
    options: Mapping[str, Mapping[str, Any]],
    lagged: Sequence[str] | None,
    standard_errors: str,
    cutoff_km: float | None,
) -> Method:
    validate_choice("estimator", name, ESTIMATORS)
    function, keywords = FIT_FUNCTIONS[name], options.get(name, {})
    parameters = list(signature(function).parameters)[2:]
    if unknown := [key for key in keywords if key not in parameters]:
        raise TractlineError(f'{name} has no option "{unknown[0]}".{suggest_name(unknown[0], parameters)}')
    if name in CLUSTERED_ESTIMATORS:
        keywords = {"standard_errors": standard_errors, "cutoff_km": cutoff_km, **keywords}
    elif ESTIMATORS[name].robust and standard_errors not in DEPENDENT_ERRORS:
        keywords = {"standard_errors": standard_errors, **keywords}
    return Method(ESTIMATORS[name], function, keywords, lagged, FOLD_FUNCTIONS.get(name))


def _validate_sizes(methods: Mapping[str, Method], context: ModelContext, correlogram: Sequence[int]) -> None:
    """Raise if an estimator or the correlogram exceeds a size limit, so that no other is fitted in vain."""
    for name, method in methods.items():
        with prefix_errors(name):
            if name in SIZE_VALIDATORS:
                SIZE_VALIDATORS[name](context.terms.design, **method.options)
            if name in FACTORIZING_ESTIMATORS and not any(group.weights for group in context.groups.values()):
                validate_density(context.weights)
    with prefix_errors("correlogram"):
        row_count = len(context.terms.design.y)
        validate_edge_count(row_count * min(max(correlogram, default=0), row_count), "k")


def _fit_method(name: str, method: Method, context: ModelContext, folds: int | None) -> list[Part]:
    with prefix_errors(name):
        parts = method.fit_parts(context.terms.design, context.weights, context.groups)
        if folds and method.estimator.kind != "local":
            return [cross_validate(method, part, folds) for part in parts]
        return parts


def _compute_lm_tests(context: ModelContext, fits: Mapping[str, list[Part]]) -> dict[str | None, Statistics]:
    """Return the Lagrange multiplier tests of the OLS residuals, by separately fitted regime."""
    if any(part.fit.likelihood == "count" for parts in fits.values() for part in parts) and "ols" not in fits:
        return {}
    if "ols" in fits:
        return {part.problem.regime: part.fit.statistics for part in fits["ols"]}
    if context.terms.design.whitened is not context.terms.design:
        return {}
    problems = Method(ESTIMATORS["ols"], fit_ols).build_problems(context.terms.design, context.weights, context.groups)
    return {problem.regime: compute_dependence_tests(problem.design, problem.weights) for problem in problems}
