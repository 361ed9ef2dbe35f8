"""One step for each `[models.<name>]` section."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from tractline.assets.analysis import add_settings, declare_analysis
from tractline.assets.context import StepContext, StepOutput
from tractline.assets.survey import load_survey
from tractline.assets.weights import build_spatial_output, load_weights
from tractline.config.models import ModelSettings
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.config.schema import Partition, ProjectConfig
from tractline.expressions.formula import parse_formula
from tractline.expressions.syntax import parse_expression
from tractline.methods.regression import ESTIMATORS
from tractline.schemas.clusters import CLUSTERS
from tractline.schemas.data import ESTIMATES
from tractline.schemas.registry import TABLES_BY_NAME

if TYPE_CHECKING:
    import pandas as pd

#: The keys of a model that `fit_model` takes unchanged.
_PLAIN_KEYS = {
    *("where", "exposure", "row_weights", "fixed_effects", "lagged", "standard_errors", "cluster_by", "cutoff_km"),
    *("nested", "folds", "correlogram", "residuals_by"),
}


def declare_steps(project: Project) -> Iterator[StepDefinition]:
    def get_settings(settings: ModelSettings, partition: Partition) -> dict[str, Any]:
        regime_sources = _find_regime_sources(project.config, settings)
        derived = {"regime_sources": regime_sources, "default_estimators": settings.has_default_estimators}
        return derived | {"money": project.config.money}

    for name, settings in project.config.models.items():
        # Only the tables that the model can fill are declared, because each has a suite of checks to run.
        optional = dict(
            scenarios=settings.scenarios, correlogram=settings.correlogram, residual_groups=settings.residuals_by
        )
        table_names = ["coefficients", "model_statistics", "model_comparison", "model_tests", "residuals"]
        if any(ESTIMATORS[estimator].kind != "local" for estimator in settings.estimators):
            table_names.append("marginal_effects")
        table_names += [table for estimator in settings.estimators for table in ESTIMATORS[estimator].tables]
        table_names += [*filter(optional.get, optional), "neighbors", "exclusions"]
        tables = [TABLES_BY_NAME[table] for table in dict.fromkeys(table_names)]
        details = f"{', '.join(settings.estimators)}: {settings.formula}"
        methods = ["ols", "tobit"] if settings.has_default_estimators else settings.estimators
        step = declare_analysis(project, f"models/{name}", settings, compute_model, tables, details, methods)
        # A model that may exceed a limit on rows starts before the other analyses, so that it is refused first.
        yield replace(add_settings(step, partial(get_settings, settings)), priority=2 if _is_quadratic(settings) else 1)


def _is_quadratic(settings: ModelSettings) -> bool:
    """Return whether the model has a local estimator whose time is quadratic in the number of rows."""
    gwr = settings.gwr
    is_sparse = (gwr.family, gwr.kernel, gwr.adaptive) == ("gaussian", "bisquare", True)
    return "mgwr" in settings.estimators or ("gwr" in settings.estimators and not is_sparse)


def compute_model(context: StepContext) -> StepOutput:
    from tractline.methods.regression.dollars import Money
    from tractline.methods.regression.effects import Scenario
    from tractline.methods.regression.model import fit_model
    from tractline.methods.regression.regimes import Regimes

    settings, regimes = context.config.models[context.step.label], None
    if section := settings.regimes:
        by = section.by or context.inputs[f"clusters/{section.clusters}"].read(CLUSTERS).set_index("geoid")["cluster"]
        regimes = Regimes(by, section.fit == "separate", found_from=_find_regime_sources(context.config, settings))
    weights_name, weights = load_weights(context, settings.weights)
    variables = context.inputs["tracts"].record.variables
    model = fit_model(
        context.read_variables(settings.reads),
        settings.formula,
        weights,
        None if settings.has_default_estimators else settings.estimators,
        regimes=regimes,
        scenarios={name: Scenario(**scenario.model_dump()) for name, scenario in settings.scenarios.items()},
        options=settings.options,
        survey=load_survey(context, settings.reads),
        censored=_load_censored_flags(context, parse_formula(settings.formula).outcome.names),
        money={v.variable: Money(v.dollar_year, v.definition) for v in variables if v.dollar_year},
        **settings.model_dump(include=_PLAIN_KEYS, exclude_none=True),
    )
    return build_spatial_output(model.tables, model.notes, weights_name)


def _load_censored_flags(context: StepContext, names: tuple[str, ...]) -> pd.DataFrame:
    """Return a Boolean column for each of the variables `names`, indexed by the geoids that have a censored value."""
    tracts = context.inputs["tracts"]
    rows = tracts.read(ESTIMATES, ["geoid", "variable", "flag"]).query("flag == 'censored'")
    flags = {name: rows["variable"] == tracts.record.aliases.get(name, name) for name in names}
    return rows[[]].assign(**flags).groupby(rows["geoid"]).any()


def _find_regime_sources(config: ProjectConfig, settings: ModelSettings) -> list[str]:
    """Return the variables that the model's regimes derive from, and outcome variables that derive from those."""
    if not settings.regimes:
        return []
    if settings.regimes.by:
        sources = {*parse_expression(settings.regimes.by).names}
    elif (clustering := config.clusters[str(settings.regimes.clusters)]).model:
        sources = {*parse_formula(config.models[clustering.model].formula).outcome.names}
    else:
        sources = {*clustering.variables}
    outcomes = parse_formula(settings.formula).outcome.names
    outcomes = tuple(name for name in outcomes if sources & config.find_dependencies([name]))
    return sorted({*config.find_dependencies(sources), *outcomes})
