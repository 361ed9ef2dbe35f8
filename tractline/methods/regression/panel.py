"""Regression across vintages, with a fixed effect for each area and each vintage."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import pandas as pd

from tractline.errors import TractlineError, validate_choice
from tractline.expressions.evaluation import evaluate_in
from tractline.expressions.syntax import parse_expression
from tractline.methods.regression import PANEL_ESTIMATORS
from tractline.methods.regression.dollars import Money
from tractline.methods.regression.model import fit_model
from tractline.methods.regression.results import Model

#: The column that numbers each row's area. The space keeps it apart from the user's variables.
_AREA = "panel area"
#: The functions of a row's identifier, which is not an area's GEOID once the vintages are stacked.
_ID_FUNCTION = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|\b(state|county)\(\s*\)""")


def validate_disjoint_vintages(vintages: Sequence[int], survey_years: int) -> None:
    """Raise an error unless there are two `vintages` or more, of which no two share a survey year."""
    if len(vintages) < 2:
        raise TractlineError("a panel model needs two vintages or more.")
    for earlier, later in pairwise(sorted(vintages)):
        if (shared := survey_years - (later - earlier)) > 0:
            raise TractlineError(
                f"{earlier} and {later} share {shared} of their {survey_years} survey years, so they are partly the "
                f"same sample, which hides change. List vintages at least {survey_years} years apart in this "
                "section's vintages. For your own yearly data, write survey_years = 1 under [panel]."
            )


def fit_panel_model(
    frames: Mapping[int, pd.DataFrame],
    formula: str,
    estimators: Sequence[str] = ("ols",),
    *,
    where: str | None = None,
    exposure: str | None = None,
    row_weights: str | None = None,
    cluster_by: str | None = None,
    money: Mapping[str, Money] | None = None,
) -> Model:
    """Fit `formula` to each vintage's rows, indexed by area. Errors are clustered by `cluster_by`, or else by area.

    The estimators are named `panel_<estimator>` in the result, whose `exclusions` also have a `vintage`.
    """
    for name in estimators:
        validate_choice("estimator", name, PANEL_ESTIMATORS)
    stacked = pd.concat(frame.assign(vintage=vintage) for vintage, frame in frames.items())
    stacked[_AREA], areas = stacked.index.factorize()

    def store_id_function(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        name = f"{match[1]}()"
        stacked[name] = evaluate_in(stacked, parse_expression(name)).value
        return f"`{name}`"

    formula, where, exposure, row_weights, cluster_by = (
        _ID_FUNCTION.sub(store_id_function, text or "") for text in (formula, where, exposure, row_weights, cluster_by)
    )
    prefixes = pd.Index([f"{vintage}: " for vintage in frames]).repeat([len(frame) for frame in frames.values()])
    rows = stacked.set_axis(prefixes + stacked.index.astype("str")).sort_index()
    # The vintage effects come first, so that a term that they determine is the one that is dropped.
    model = fit_model(
        rows,
        re.sub(r"^((?:`[^`]*`|[^~`])*)~", r"\1~ C(vintage) +", formula),
        estimators=estimators,
        where=where or None,
        exposure=exposure,
        row_weights=row_weights,
        fixed_effects=f"`{_AREA}`",
        absorb=True,
        standard_errors="cluster",
        cluster_by=cluster_by or f"`{_AREA}`",
        money=money,
    )
    tables = {
        name: model.tables[name].assign(estimator="panel_" + model.tables[name]["estimator"])
        for name in ("coefficients", "model_statistics", "model_comparison")
    }
    excluded = rows.loc[model.exclusions["geoid"]]
    tables["exclusions"] = model.exclusions.assign(
        geoid=areas[excluded[_AREA].to_numpy()], vintage=excluded["vintage"].array
    )
    return Model(tables, None, model.notes)
